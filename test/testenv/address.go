package testenv

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

// These ports lie below those that the kernel hands to outgoing connections.
const firstPort, portCount = 20000, 12000

var reservations struct {
	sync.Mutex
	held []net.PacketConn
}

// FreeAddress returns a loopback address that stays free for this process, even while its
// server restarts: the UDP port of the same number is held, which other callers respect.
func FreeAddress() string {
	const attempts = 1000
	var config net.ListenConfig
	var err error
	for range attempts {
		address := net.JoinHostPort("127.0.0.1", strconv.Itoa(firstPort+rand.IntN(portCount)))
		var reservation net.PacketConn
		if reservation, err = config.ListenPacket(context.Background(), "udp", address); err != nil {
			continue
		}
		var listener net.Listener
		if listener, err = config.Listen(context.Background(), "tcp", address); err != nil {
			_ = reservation.Close()
			continue
		}
		_ = listener.Close()
		reservations.Lock()
		reservations.held = append(reservations.held, reservation)
		reservations.Unlock()
		return address
	}
	panic(fmt.Errorf("no free port on loopback: %w", err))
}

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}
