package testenv

import (
	"context"
	"fmt"
	"os"
	"regexp"
)

var packetLimit = regexp.MustCompile(`(?m)^max_packet_size .*$`)

// LimitPackets starts the broker again, with another max_packet_size.
func (m *Mosquitto) LimitPackets(ctx context.Context, bytes int) error {
	m.Kill()
	path := m.args[len(m.args)-1]
	config, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	config = fmt.Appendf(packetLimit.ReplaceAll(config, nil), "max_packet_size %d\n", bytes)
	if err := os.WriteFile(path, config, 0o600); err != nil {
		return err
	}
	return m.Start(ctx)
}
