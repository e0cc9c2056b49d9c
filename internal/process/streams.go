package process

import (
	"context"
	"io"
	"os"

	"golang.org/x/term"

	"github.com/spokewire/spokewire/internal/printable"
)

// IsTerminal takes a reader or a writer.
func IsTerminal(stream any) bool {
	file, isFile := stream.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}

// Shielded is for JSON that a file or a pipe must get byte for byte, and that must not drive a terminal.
func Shielded(w io.Writer) io.Writer {
	if IsTerminal(w) {
		return printable.Stream(w)
	}
	return w
}

// UntilDone lets a signal end a read of a terminal, or of a pipe that has stalled. It starts to read at once.
func UntilDone(ctx context.Context, r io.Reader) io.Reader {
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(context.Cause(ctx)) })
	go func() {
		_, err := io.Copy(writer, r)
		writer.CloseWithError(err)
	}()
	return reader
}
