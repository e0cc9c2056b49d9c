package main

import (
	"testing"

	"github.com/spokewire/spokewire/test/clidoc"
)

func TestTheReferenceIsTrueToTheCommands(t *testing.T) { clidoc.Check(t, rootCommand()) }
