package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/spokewire/spokewire/test/fixture"
)

func TestAPointIsANumberATimeOrAnAge(t *testing.T) {
	for typed, want := range map[string]point{
		"42": "42", "0": "0",
		"2026-03-01T03:00:00Z": "2026-03-01T03:00:00Z", "2026-03-01 03:00:00.5+01:00": "2026-03-01T02:00:00.5Z",
		"90m": "2026-03-01T10:30:00Z", "-90m": "2026-03-01T10:30:00Z", "2d ago": "2026-02-27T12:00:00Z",
		"2026-03-01T03:00:00": "", "2026-03-01": "", "03:00": "", "yesterday": "", "": "", "-5": "", "99999999999999999999": "", "60000d": "",
	} {
		var p point
		err := p.read(typed, fixture.Time)
		assert.Equal(t, want, p, typed)
		assert.Equal(t, want == "", err != nil, typed)
	}
}
