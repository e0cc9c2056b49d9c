package agent

import (
	"bytes"
	"encoding/binary"
	"hash/fnv"
	"io"
	"math"
)

// This file reads bbolt's pages without bbolt, which trusts them. On a damaged one it
// may recurse for ever, and its own check faults on a goroutine where nothing recovers.

// Version 2 of bbolt's file format, which is in the machine's byte order.
const (
	boltMagic   = 0xED0CDAED
	boltVersion = 2

	branchPage   = 0x01
	leafPage     = 0x02
	freelistPage = 0x10
	bucketEntry  = 0x01

	pageHeaderBytes   = 16
	elementBytes      = 16
	bucketHeaderBytes = 16
)

type pageHeader struct {
	ID           uint64
	Flags, Count uint16
	Overflow     uint32
}

type boltMeta struct {
	Magic, Version, PageSize, Flags       uint32
	Root, Sequence, Freelist, Pages, TxID uint64
	Checksum                              uint64
}

func readBoltMeta(file io.ReaderAt, offset int64) (m boltMeta, _ error) {
	var raw [64]byte
	if _, err := file.ReadAt(raw[:], offset+pageHeaderBytes); err != nil {
		return m, damagef("its header cannot be read: %w", err)
	}
	sum := fnv.New64a()
	_, _ = sum.Write(raw[:len(raw)-sum.Size()])
	_, err := binary.Decode(raw[:], binary.NativeEndian, &m)
	if err != nil || m.Magic != boltMagic || m.Version != boltVersion || m.Checksum != sum.Sum64() || m.PageSize < 1024 {
		return m, damagef("its header at byte %d is not valid", offset)
	}
	return m, nil
}

// pageWalk visits every value of a file, and accounts for every page.
type pageWalk struct {
	file     io.ReaderAt
	pageSize uint64
	claimed  []bool
	visit    func(bucket string, k key, stored []byte)
	// damage is the first that was found. The walk goes on, to read what it can.
	damage error
}

// walkPages also reports whether nothing was ever committed to the file.
func walkPages(file io.ReaderAt, size uint64, visit func(bucket string, k key, stored []byte)) (unused bool, _ error) {
	// bbolt would fall back on the other meta page, and so might undo a commit in silence.
	meta, err := readBoltMeta(file, 0)
	if err != nil {
		return false, err
	}
	other, err := readBoltMeta(file, int64(meta.PageSize))
	if err != nil {
		return false, err
	}
	if other.TxID == meta.TxID {
		return false, damagef("one header is a copy of the other")
	}
	if other.TxID > meta.TxID {
		meta = other
	}
	w := &pageWalk{file: file, pageSize: uint64(meta.PageSize), visit: visit}
	w.claimed = make([]bool, min(meta.Pages, size/w.pageSize))
	if meta.Pages > size/w.pageSize {
		w.fail("it is cut off at %d of %d bytes", size, meta.Pages*w.pageSize)
	}
	w.claim(0)
	w.claim(1)
	w.tree(w.page(meta.Root), nil, nil, w.bucket)
	w.freelist(w.page(meta.Freelist))
	for id, claimed := range w.claimed {
		if !claimed {
			w.fail("page %d is neither used nor free", id)
		}
	}
	return meta.TxID <= 1, w.damage
}

func (w *pageWalk) fail(format string, args ...any) {
	if w.damage == nil {
		w.damage = damagef(format, args...)
	}
}

// claim admits each page once, which also ends any cycle.
func (w *pageWalk) claim(id uint64) bool {
	if id >= uint64(len(w.claimed)) || w.claimed[id] {
		w.fail("page %d is missing or is used twice", id)
		return false
	}
	w.claimed[id] = true
	return true
}

func headerOf(page []byte) (h pageHeader) {
	_, _ = binary.Decode(page, binary.NativeEndian, &h) // A short page has no flags, and so is refused.
	return h
}

// page returns a page with its overflow, or nil.
func (w *pageWalk) page(id uint64) []byte {
	read := func(pages uint64) []byte {
		data := make([]byte, pages*w.pageSize)
		if _, err := w.file.ReadAt(data, int64(id*w.pageSize)); err != nil { //nolint:gosec // A claimed page is within the file.
			w.fail("page %d cannot be read: %w", id, err)
			return nil
		}
		return data
	}
	if !w.claim(id) {
		return nil
	}
	page := read(1)
	h := headerOf(page)
	if h.ID != id {
		w.fail("page %d is not valid", id)
		return nil
	}
	if h.Overflow == 0 {
		return page
	}
	for i := range uint64(h.Overflow) {
		if !w.claim(id + 1 + i) {
			return nil
		}
	}
	return read(1 + uint64(h.Overflow))
}

type element struct {
	flags      uint32
	child      uint64
	key, value []byte
}

// elementsOf expects what bbolt writes: the elements, and then their keys and values without gaps.
func elementsOf(page []byte, h pageHeader) (_ []element, valid bool) {
	order := binary.NativeEndian
	elements, next := make([]element, h.Count), pageHeaderBytes+uint64(h.Count)*elementBytes
	if next > uint64(len(page)) || h.Flags != leafPage && (h.Flags != branchPage || h.Count == 0) {
		return nil, false
	}
	for i := range uint64(h.Count) {
		at, e := pageHeaderBytes+i*elementBytes, &elements[i]
		raw, valueBytes := page[at:], uint64(0)
		if h.Flags == leafPage {
			e.flags, valueBytes, raw = order.Uint32(raw), uint64(order.Uint32(raw[12:])), raw[4:]
		} else {
			e.child = order.Uint64(raw[8:])
		}
		start := at + uint64(order.Uint32(raw))
		middle := start + uint64(order.Uint32(raw[4:]))
		if start != next || middle == start || middle+valueBytes > uint64(len(page)) {
			return nil, false
		}
		next = middle + valueBytes
		e.key, e.value = page[start:middle], page[middle:next]
	}
	return elements, true
}

// tree visits the leaves below a page whose keys begin with first and stay below limit. Nil sets no bound.
func (w *pageWalk) tree(page, first, limit []byte, visit func(element)) {
	h := headerOf(page)
	elements, valid := elementsOf(page, h)
	if !valid || first != nil && (len(elements) == 0 || !bytes.Equal(elements[0].key, first)) {
		w.fail("page %d is not valid", h.ID)
		return
	}
	for i, e := range elements {
		below := limit
		if i+1 < len(elements) {
			below = elements[i+1].key
		}
		if below != nil && bytes.Compare(e.key, below) >= 0 {
			w.fail("the keys on page %d are out of order", h.ID)
		}
		if h.Flags == leafPage {
			visit(e)
		} else {
			w.tree(w.page(e.child), e.key, below, visit)
		}
	}
}

func (w *pageWalk) bucket(b element) {
	if b.flags != bucketEntry || len(b.value) < bucketHeaderBytes {
		w.fail("%.20q is not a bucket", b.key)
		return
	}
	page := b.value[bucketHeaderBytes:] // A small bucket is inline.
	if root := binary.NativeEndian.Uint64(b.value); root != 0 {
		page = w.page(root)
	} else if h := headerOf(page); h != (pageHeader{Flags: leafPage, Count: h.Count}) {
		w.fail("bucket %.20q is not valid", b.key)
		return
	}
	w.tree(page, nil, nil, func(e element) {
		if e.flags != 0 {
			w.fail("%.20q %.80q is not a value", b.key, e.key)
			return
		}
		w.visit(string(b.key), key(e.key), e.value)
	})
}

func (w *pageWalk) freelist(page []byte) {
	const idBytes = 8
	h := headerOf(page)
	if h.Flags != freelistPage {
		w.fail("its list of free pages is not valid")
		return
	}
	count, ids := uint64(h.Count), page[pageHeaderBytes:]
	if count == math.MaxUint16 {
		count, ids = binary.NativeEndian.Uint64(ids), ids[idBytes:]
	}
	if count > uint64(len(ids))/idBytes {
		w.fail("its list of free pages is cut off")
		return
	}
	for i := range count {
		w.claim(binary.NativeEndian.Uint64(ids[i*idBytes:]))
	}
}
