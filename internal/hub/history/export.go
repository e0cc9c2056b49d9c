package history

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/recording"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/codec"
)

// bytesPerWrite bounds the memory: a short event may stand for megabytes of manifests.
const bytesPerWrite = 1 << 20

// Export writes a part of the log as a recording. A version and a status take the form that they have on the wire.
// If the part has a start, each bundle's version and status at that point come first. It writes nothing if the query fails.
func Export(ctx context.Context, s *store.Store, q Query, w io.Writer) error {
	t, err := q.timeline(ctx, s)
	if err != nil {
		return err
	}
	// Lines are gathered within a snapshot and written outside it, since the reader may be slow.
	var pending bytes.Buffer
	flush := func() error {
		_, err := pending.WriteTo(w)
		return err
	}
	x := exporter{source: s.Source(), conceal: q.Conceal}
	if x.writer, err = recording.NewWriter(&pending, recording.FromLog, q.redactor(s)); err != nil {
		return err
	}
	if t.After > 0 && t.After <= t.UpTo {
		if err := t.Baseline(ctx, func(step store.Step) error { return x.write(step, true) }, flush); err != nil {
			return err
		}
	}
	for said := ""; err == nil && !t.Done(); {
		var forgotten []string
		if forgotten, err = s.Forgotten(ctx, t.After); len(forgotten) > 0 && forgotten[0] != said {
			said = forgotten[0]
			err = x.writer.Write(recording.Gap(said, x.last))
		}
		if err == nil {
			err = t.Next(ctx, func(step store.Step) error {
				if err := x.write(step, false); err != nil || pending.Len() < bytesPerWrite {
					return err
				}
				return store.ErrEndPage
			})
		}
		if err == nil {
			err = flush()
		}
	}
	if err != nil {
		return err
	}
	return flush()
}

type exporter struct {
	source  string
	writer  *recording.Writer
	conceal func(json.RawMessage) (json.RawMessage, error)
	// last is the time of the last line.
	last time.Time
}

func (x *exporter) write(step store.Step, baseline bool) error {
	if x.conceal != nil && store.IsUserEvent(step.Type) {
		return nil
	}
	e, err := x.event(step)
	if err != nil {
		return fmt.Errorf("event %d: %w", step.Seq, err)
	}
	seq := strconv.FormatInt(step.Seq, 10) // An extension's number has 32 bits.
	e.SetID(seq)
	e.SetSubject(step.Stream)
	e.SetExtension("logsequence", seq)
	e.SetExtension("logactor", step.Actor)
	x.last = step.Time
	return x.writer.Write(recording.Line{Event: e, Time: step.Time, Baseline: baseline})
}

func (x *exporter) event(step store.Step) (event.Event, error) {
	switch {
	case step.After != nil && step.IsNewVersion():
		spec, err := step.Spec()
		if err != nil {
			return event.Event{}, err
		} else if spec.Version == step.After.FirstVersion {
			return codec.Encode(codec.Spec{Spec: spec, Action: codec.Create})
		}
		return codec.Encode(codec.Spec{Spec: spec})
	case step.Type == store.BundleReported, step.Type == store.BundleDeleted:
		return codec.Encode(codec.Status{Status: x.status(step.After), Agent: strings.Replace(step.Actor, ":", "/", 1), Time: step.Time})
	}
	return x.ownEvent(step)
}

func (x *exporter) ownEvent(step store.Step) (_ event.Event, err error) {
	e := event.New()
	e.SetType(step.Type)
	e.SetSource(x.source)
	e.SetTime(step.Time)
	e.SetDataContentType(event.ApplicationJSON)
	e.DataEncoded = step.Data
	if step.Cluster != "" {
		e.SetExtension("clustername", step.Cluster)
	}
	if step.After != nil {
		e.SetExtension("resourceid", step.After.ID)
	}
	if x.conceal != nil {
		e.DataEncoded, err = x.conceal(step.Data)
	}
	return e, err
}

// status echoes the digest only where the hub took the version as received. The log does not keep a status's own.
func (x *exporter) status(b *store.Bundle) bundle.Status {
	h := bundle.Header{Source: x.source, Cluster: b.Cluster, ID: b.ID, Name: b.Name, Version: b.Report.Version}
	if b.Report.Version == b.Current.Version && (b.Received || !b.Exists) && b.Current.Digest != "" {
		h.Labels, h.Annotations = b.Current.Labels, map[string]string{bundle.DigestAnnotation: b.Current.Digest}
	}
	return bundle.Status{Header: h, Sequence: b.Report.Sequence, Work: b.Report.Status}
}
