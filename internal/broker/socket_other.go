//go:build !linux

package broker

import "net"

func limitUnsent(*net.TCPConn) {}

func hasHungUp(net.Conn) bool { return false }
