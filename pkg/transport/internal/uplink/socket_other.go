//go:build !linux

package uplink

import "net"

// unacknowledged is not known here, so an upload shows progress only while a write blocks.
func unacknowledged(net.Conn) int64 { return 0 }
