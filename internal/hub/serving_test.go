package hub

import (
	"crypto/x509"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/test/testenv"
)

func TestTheServingCertificateIsKeptForAsLongAsItFits(t *testing.T) {
	d := &dataDir{path: t.TempDir(), authority: testenv.Authority(t)}
	var last *x509.Certificate
	isRenewed := func(hosts ...string) bool {
		config, err := d.servingTLS(d.authority, hosts)
		require.NoError(t, err)
		before := last
		last = config.Certificates[0].Leaf
		return !last.Equal(before)
	}
	assert.True(t, isRenewed("localhost", "127.0.0.1"))
	assert.False(t, isRenewed("localhost", "127.0.0.1"))
	assert.True(t, isRenewed("localhost", "127.0.0.2"))
	assert.True(t, isRenewed("hub.example.com", "127.0.0.2"))
	d.authority = testenv.Authority(t)
	assert.True(t, isRenewed("hub.example.com", "127.0.0.2"))
	require.NoError(t, os.WriteFile(d.file(servingFile), []byte("damaged"), 0o600))
	assert.True(t, isRenewed("hub.example.com", "127.0.0.2"))
}
