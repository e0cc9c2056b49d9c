package agent

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"strconv"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// seal returns a value's JSON as it is stored, with its checksum, and its share of the tally.
func seal(bucket string, k key, data []byte) (stored []byte, share uint32) {
	if bucket == metaBucket && k == formatKey {
		// Every agent must be able to read the format, so it is plain JSON. As many
		// spaces follow as it says, or a flipped bit would pass for a newer one.
		format, _ := strconv.ParseUint(string(data), 10, 16)
		return append(data, bytes.Repeat([]byte{' '}, int(format))...), 0
	}
	sum := checksum(bucket, k, data)
	return binary.BigEndian.AppendUint32(data, sum), shareOf(bucket, k, sum)
}

// unseal undoes seal, or reports damage.
func unseal(bucket string, k key, stored []byte) (data []byte, share uint32, _ error) {
	if bucket == metaBucket && k == formatKey {
		_, err := readFormat(stored)
		return bytes.TrimRight(stored, " "), 0, err
	}
	if end := len(stored) - crc32.Size; end > 0 {
		if sum := checksum(bucket, k, stored[:end]); sum == binary.BigEndian.Uint32(stored[end:]) {
			return stored[:end], shareOf(bucket, k, sum), nil
		}
	}
	return nil, 0, damagef("%.20s %.80q fails its checksum", bucket, k)
}

func readFormat(stored []byte) (int, error) {
	digits := bytes.TrimRight(stored, " ")
	format, err := strconv.Atoi(string(digits))
	if spaces := len(stored) - len(digits); err != nil || format < 1 || spaces != 0 && spaces != format {
		return 0, damagef("its format is %.16q", stored)
	}
	return format, nil
}

func checksum(bucket string, k key, data []byte) uint32 {
	place := fmt.Appendf(nil, "%s\x00%d\x00%s", bucket, len(k), k)
	return crc32.Update(crc32.Checksum(place, castagnoli), castagnoli, data)
}

func shareOf(bucket string, k key, sum uint32) uint32 {
	if bucket == metaBucket && k == tallyKey {
		return 0
	}
	return sum
}
