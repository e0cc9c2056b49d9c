package eventlog

// maxCachedBytes bounds a rowCache, which starts afresh when it is full.
const maxCachedBytes = 64 << 20

// rowCache has projection rows as the writing transaction would read them.
type rowCache struct {
	rows  map[rowKey]rowState
	bytes int
}

type rowState struct {
	value  []byte
	exists bool
}

func (c *rowCache) set(k rowKey, row rowState) {
	const bytesPerEntry = 128
	if c.rows == nil || c.bytes > maxCachedBytes {
		c.rows, c.bytes = map[rowKey]rowState{}, 0
	}
	before, had := c.rows[k]
	if !had {
		c.bytes += bytesPerEntry + len(k.key)
	}
	c.rows[k], c.bytes = row, c.bytes+len(row.value)-len(before.value)
}

func (c *rowCache) clear() { *c = rowCache{} }
