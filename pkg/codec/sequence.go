package codec

import "time"

// A sequence ID is a Snowflake number: milliseconds, then a node, then a counter.
// A stock source refuses any node but 1.
const (
	snowflakeEpoch = 1288834974657
	timeShift      = 22
	nodeBits       = 1 << 12
	counterMask    = nodeBits - 1
)

// NextSequence returns a sequence ID that a stock source accepts after last,
// even if the clock has stepped back since. Pass 0 if there is no earlier ID.
func NextSequence(last int64, now time.Time) int64 {
	if byClock := (now.UnixMilli()-snowflakeEpoch)<<timeShift | nodeBits; byClock > last {
		return byClock
	}
	if last&nodeBits == 0 || last&counterMask == counterMask {
		return (last>>timeShift+1)<<timeShift | nodeBits
	}
	return last + 1
}
