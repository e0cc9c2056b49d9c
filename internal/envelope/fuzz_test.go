package envelope

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/pkg/transport"
)

// FuzzUnpack gives its input a true digest, and tries it with and without gzip.
func FuzzUnpack(f *testing.F) {
	packed, err := pack(newEvent("1", prose(50)))
	require.NoError(f, err)
	f.Add(packed)
	f.Add([]byte(`{"source":"hub","type":"t"}` + "\n"))
	f.Add([]byte(`{"source":"/a?b#c","type":"t","subject":"s","dataschema":"x:y","datacontenttype":"text/plain; a=b","extensions":{"a":"1","b":""}}` + "\n\n\x00"))
	f.Add([]byte(`{"source":"%","type":" ","extensions":{"id":"2","A":"\ud800"}}` + "\n{}"))
	f.Fuzz(func(t *testing.T, content []byte) {
		for _, packed := range [][]byte{content, zip(t, content)} {
			got := newAssembler().receiveAll(epoch, whole(packed))
			require.Len(t, got, 1)
			if got[0].Err != nil {
				continue
			}
			e := Marked(got[0].Event)
			require.Equal(t, "1", e.ID())
			again, err := pack(e)
			require.NoError(t, err)
			requireOnly(t, e, newAssembler().receiveAll(epoch, whole(again)))
		}
	})
}

// FuzzAssemble puts a forged chunk among true ones, in any order.
func FuzzAssemble(f *testing.F) {
	e := newEvent("1", noise(1, 7<<10))
	chunks := split(f, topic, e, smallLimit)
	total := text(chunks[0].Event.Extensions()[extTotal])
	f.Add([]byte{0, 1, 2}, "0", total, uint16(0))
	f.Add([]byte{3, 2, 1, 0, 0, 1, 2}, "2048", total, uint16(blockBytes))
	f.Add([]byte{2, 3, 3, 0}, "0", "16777216", uint16(4*blockBytes))
	f.Add([]byte{3}, "9223372036854773760", "-1", uint16(1))
	f.Fuzz(func(t *testing.T, order []byte, offset, total string, size uint16) {
		forged := transport.Message{Topic: topic, Event: chunks[0].Event.Clone()}
		forged.Event.SetID(fmt.Sprint("1.", offset))
		forged.Event.SetExtension(extOffset, offset)
		forged.Event.SetExtension(extTotal, total)
		forged.Event.DataEncoded = bytes.Repeat([]byte{7}, int(size))
		messages, a := append(slices.Clone(chunks), forged), newAssembler()
		a.topicLimit = 32 << 10
		for _, n := range order {
			if got := a.receiveAll(epoch, messages[int(n)%len(messages)]); len(got) > 0 && got[0].Err == nil {
				requireOnly(t, e, got)
			}
			requireAccounted(t, a)
		}
	})
}
