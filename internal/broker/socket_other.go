//go:build !linux

package broker

import "net"

func limitUnsent(*net.TCPConn) {}
