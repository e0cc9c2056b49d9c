package agent

import (
	"bytes"
	"cmp"
	"encoding/json"
	"hash/crc32"
	"io"
	"os"
	"regexp"
	"slices"

	"github.com/spokewire/spokewire/internal/agent/inbox"
)

var format1Buckets = []string{metaBucket, inboxBucket, memoryBucket, statusBucket, finishedBucket}

// findings is what a state file says of itself. A setting that cannot be read intact is zero.
type findings struct {
	format       int
	cluster, hub string
	damage       error
}

// verifyState reads all of a file, and changes nothing.
func verifyState(path string) (f findings, _ error) {
	file, err := os.Open(path)
	if err != nil {
		return f, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return f, err
	}

	// The format comes to light only during the walk, so each value is judged under both.
	settings := map[key][]byte{}
	var tally uint64
	var sealedDamage, plainDamage error
	unused, pageDamage := walkPages(file, uint64(info.Size()), func(bucket string, k key, stored []byte) { //nolint:gosec // A size is not negative.
		if bucket == metaBucket {
			settings[k] = bytes.Clone(stored)
		}
		_, share, err := unseal(bucket, k, stored)
		tally, sealedDamage = tally+uint64(share), cmp.Or(sealedDamage, err)
		if plainDamage == nil {
			plainDamage = checkFormat1(bucket, k, stored)
		}
	})
	if unused && pageDamage == nil && len(settings) == 0 {
		return f, nil
	}

	var formatDamage error
	f.format, formatDamage = readFormat(settings[formatKey])
	setting := func(name key, into any) error {
		data := settings[name]
		if f.format != 1 {
			data, _, _ = unseal(metaBucket, name, data)
		}
		if json.Unmarshal(data, into) != nil {
			return damagef("its setting %q cannot be read", name)
		}
		return nil
	}
	settingDamage := cmp.Or(setting(clusterKey, &f.cluster), setting(hubKey, &f.hub))
	if f.format == 1 {
		f.damage = cmp.Or(pageDamage, plainDamage, settingDamage)
		return f, nil
	}
	var storedTally uint64
	f.damage = cmp.Or(pageDamage, formatDamage, sealedDamage, settingDamage, setting(tallyKey, &storedTally))
	if f.damage == nil && tally != storedTally {
		f.damage = damagef("a value is missing or out of date")
	}
	if settingDamage != nil {
		f.cluster, f.hub = salvage(file, clusterKey), salvage(file, hubKey)
	}
	return f, nil
}

// checkFormat1 does what can be done without checksums.
func checkFormat1(bucket string, k key, stored []byte) error {
	valid := slices.Contains(format1Buckets, bucket) && json.Valid(stored)
	switch {
	case bucket == inboxBucket:
		var entry inbox.Entry
		valid = json.Unmarshal(stored, &entry) == nil && inbox.KeyOf(entry.Spec.Header) == k
	case bucket == metaBucket && k == sequenceKey:
		valid = json.Unmarshal(stored, new(int64)) == nil
	}
	if !valid {
		return damagef("%.20s %.80q cannot be read", bucket, k)
	}
	return nil
}

// salvage looks for a setting anywhere in a file. A setting never changes, so any
// copy that passes its checksum will do, even on a page that was freed.
func salvage(file io.ReaderAt, name key) (value string) {
	const window, overlap = 1 << 20, 8 << 10
	pattern := regexp.MustCompile(string(name) + `"(?:[^"\\\x00-\x1f]|\\.)*"`)
	buffer := make([]byte, window+overlap)
	for offset := int64(0); ; offset += window {
		n, _ := file.ReadAt(buffer, offset)
		if n == 0 {
			return ""
		}
		for rest := buffer[:n]; ; {
			match := pattern.FindIndex(rest)
			if match == nil || match[1]+crc32.Size > len(rest) {
				break
			}
			start := match[0] + len(name)
			if data, _, err := unseal(metaBucket, name, rest[start:match[1]+crc32.Size]); err == nil && json.Unmarshal(data, &value) == nil {
				return value
			}
			rest = rest[start:]
		}
	}
}
