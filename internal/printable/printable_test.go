package printable

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyVisibleTextPasses(t *testing.T) {
	assert.Equal(t, `größe 'a' \x1b[2J\t\n\u202e`, Line("größe 'a' \x1b[2J\t\n\u202e"))
	assert.Equal(t, "a\\r\nb", Lines("a\r\nb"))
}
