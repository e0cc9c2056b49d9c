package testenv

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/spokewire/spokewire/internal/pki"
)

// Mosquitto is a broker that lets everyone in, with the tuning in deploy/mosquitto.
type Mosquitto struct {
	*Process
	// Address is plain TCP. TLSAddress needs a client certificate from Authority.
	Address, TLSAddress string
	Authority           *pki.Authority
}

// StartMosquitto keeps its files in dir, and returns once the broker listens.
func StartMosquitto(ctx context.Context, dir string) (*Mosquitto, error) {
	path, err := Find(mosquitto)
	if err != nil {
		return nil, err
	}
	root, err := Root()
	if err != nil {
		return nil, err
	}
	config, err := os.ReadFile(filepath.Join(root, "deploy", "mosquitto", "spokewire.conf"))
	if err != nil {
		return nil, err
	}
	m := &Mosquitto{Address: FreeAddress(), TLSAddress: FreeAddress()}
	if m.Authority, err = newAuthority(dir); err != nil {
		return nil, err
	}

	if os.Geteuid() == 0 { // It would change to a user who cannot read dir.
		config = append(config, "user root\n"...)
	}
	config = fmt.Appendf(config, `allow_anonymous true
listener %s 127.0.0.1
listener %s 127.0.0.1
require_certificate true
cafile %s
certfile %s
keyfile %s
`, portOf(m.Address), portOf(m.TLSAddress), filepath.Join(dir, caFile), filepath.Join(dir, serverCertFile), filepath.Join(dir, serverKeyFile))
	configPath := filepath.Join(dir, "mosquitto.conf")
	if err := os.WriteFile(configPath, config, 0o600); err != nil {
		return nil, err
	}

	m.Process = newProcess(dir, path, func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", m.TLSAddress) // The listener that it opens last.
		if err != nil {
			return err
		}
		return conn.Close()
	}, "-c", configPath)
	return m, m.Start(ctx)
}
