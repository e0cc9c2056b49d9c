package testenv

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spokewire/spokewire/internal/pki"
)

// Mosquitto is a broker with the tuning in deploy/mosquitto. Unless it is the secure one, it lets everyone in.
type Mosquitto struct {
	*Process
	// Address is plain TCP. TLSAddress needs a client certificate from Authority.
	Address, TLSAddress string
	Authority           *pki.Authority
}

// StartMosquitto keeps its files in dir, and returns once the broker listens.
func StartMosquitto(ctx context.Context, dir string) (_ *Mosquitto, err error) {
	m := &Mosquitto{Address: FreeAddress(), TLSAddress: FreeAddress()}
	if m.Authority, err = newAuthority(dir); err != nil {
		return nil, err
	}
	return m, m.start(ctx, dir, fmt.Sprintf(`allow_anonymous true
listener %s 127.0.0.1
listener %s 127.0.0.1
require_certificate true
cafile %s
certfile %s
keyfile %s
`, portOf(m.Address), portOf(m.TLSAddress), filepath.Join(dir, caFile), filepath.Join(dir, serverCertFile), filepath.Join(dir, serverKeyFile)))
}

// StartSecureMosquitto runs the listener in deploy/mosquitto at a loopback address, which is its only one.
// The files that it names must be in dir.
func StartSecureMosquitto(ctx context.Context, dir, address string) (*Mosquitto, error) {
	const shippedPort, shippedDir = "\nlistener 8883\n", "/etc/mosquitto/spokewire"
	listener, err := mosquittoFile("listener.conf")
	if err != nil {
		return nil, err
	}
	if !strings.Contains(listener, shippedPort) {
		return nil, fmt.Errorf("listener.conf lacks %q, so it cannot be kept to loopback", shippedPort)
	}
	m := &Mosquitto{TLSAddress: address}
	return m, m.start(ctx, dir, strings.NewReplacer(shippedPort, "\nlistener "+portOf(address)+" 127.0.0.1\n", shippedDir, dir).Replace(listener))
}

func (m *Mosquitto) start(ctx context.Context, dir, listeners string) error {
	path, err := Find(mosquitto)
	if err != nil {
		return err
	}
	config, err := mosquittoFile("spokewire.conf")
	if err != nil {
		return err
	}
	if os.Geteuid() == 0 { // It would change to a user who cannot read dir.
		config += "user root\n"
	}
	configPath := filepath.Join(dir, "mosquitto.conf")
	if err := os.WriteFile(configPath, []byte(config+listeners), 0o600); err != nil {
		return err
	}

	m.Process = newProcess(dir, path, func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", m.TLSAddress) // The listener that it opens last.
		if err != nil {
			return err
		}
		return conn.Close()
	}, "-c", configPath)
	return m.Start(ctx)
}

// Reload has the broker read its ACL again. It logs "Reloading config" before it handles another packet.
func (m *Mosquitto) Reload() error { return m.cmd.Process.Signal(syscall.SIGHUP) }

func mosquittoFile(name string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	text, err := os.ReadFile(filepath.Join(root, "deploy", "mosquitto", name))
	return string(text), err
}
