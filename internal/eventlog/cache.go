package eventlog

// maxCachedBytes bounds a rowCache, which starts afresh when it is full.
const maxCachedBytes = 16 << 20

// rowCache has projection rows as the writing transaction would read them. It serves
// the next transaction too, unless another connection or replica has written since.
type rowCache struct {
	rows  map[rowKey]rowState
	bytes int
	// stamp is that of the state which the rows belong to. It is 0 while a transaction changes them.
	stamp int64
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

func (c *rowCache) begin(stamp int64) {
	if c.stamp != stamp || stamp == 0 {
		c.clear()
	}
	c.stamp = 0
}

func (c *rowCache) end(stamp int64) {
	if c.stamp = stamp; stamp == 0 {
		c.clear()
	}
}

func (c *rowCache) clear() { *c = rowCache{} }
