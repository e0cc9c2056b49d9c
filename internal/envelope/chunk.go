package envelope

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/cloudevents/sdk-go/v2/event"
)

const (
	chunkType        = "io.spokewire.link.v1.chunk"
	chunkContentType = "application/octet-stream"

	extDigest = "chunkdigest"
	extOffset = "chunkoffset"
	extTotal  = "chunktotal"

	// Chunks are made of whole blocks, so that attempts with different sizes of chunk
	// fit together, and an event has a bounded number of pieces.
	blockBytes = 2 << 10
	// maxChunkBytes stays below maxWireBytes in base64.
	maxChunkBytes = 32 * blockBytes
)

// IsChunk reports whether an event is a part of another.
func IsChunk(e event.Event) bool { return e.Type() == chunkType }

type digest [sha256.Size]byte

func digestOf(packed []byte) digest { return sha256.Sum256(packed) }

// chunk is a range of a packed event.
type chunk struct {
	id            string // The original event's.
	digest        digest
	offset, total int
	data          []byte
}

func (c chunk) event(original event.Event) event.Event {
	e := event.New()
	e.SetID(c.id + "." + strconv.Itoa(c.offset))
	e.SetSource(original.Source())
	e.SetType(chunkType)
	e.SetTime(original.Time())
	e.SetExtension(extMark, markValue)
	e.SetExtension(extDigest, hex.EncodeToString(c.digest[:]))
	e.SetExtension(extOffset, strconv.Itoa(c.offset))
	e.SetExtension(extTotal, strconv.Itoa(c.total))
	e.SetExtension(SignatureExtension, original.Extensions()[SignatureExtension])
	e.SetDataContentType(chunkContentType)
	e.DataEncoded, e.DataBase64 = c.data, true
	return e
}

func readChunk(e event.Event) (chunk, error) {
	extensions := e.Extensions()
	sum, err := hex.DecodeString(text(extensions[extDigest]))
	if err != nil || len(sum) != sha256.Size {
		return chunk{}, fmt.Errorf("extension %s is not a SHA-256", extDigest)
	}
	total, err := strconv.Atoi(text(extensions[extTotal]))
	if err != nil || total < 1 || total > maxPackedBytes {
		return chunk{}, fmt.Errorf("extension %s is not a number from 1 to %d", extTotal, maxPackedBytes)
	}
	offset, err := strconv.Atoi(text(extensions[extOffset]))
	if err != nil || offset < 0 || offset >= total || offset%blockBytes != 0 {
		return chunk{}, fmt.Errorf("extension %s is not a multiple of %d below %d", extOffset, blockBytes, total)
	}
	size := len(e.Data())
	if end := offset + size; size == 0 || end > total || end < total && size%blockBytes != 0 {
		return chunk{}, fmt.Errorf("%d bytes at %d of %d are not whole blocks", size, offset, total)
	}
	id, found := strings.CutSuffix(e.ID(), "."+strconv.Itoa(offset))
	if !found {
		return chunk{}, errors.New("its ID does not end with its offset")
	}
	return chunk{id, digest(sum), offset, total, e.Data()}, nil
}
