package journal

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"time"

	"github.com/spokewire/spokewire/internal/agent/inbox"
	"github.com/spokewire/spokewire/internal/recording"
	"github.com/spokewire/spokewire/internal/redact"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/codec"
)

// item is a line, with what a replay needs to know before it.
type item struct {
	line recording.Line
	// A spec has a decision, and perhaps a namesake. A status or a deed is about a version.
	decision *inbox.Decision
	namesake inbox.Key
	about    bundle.Header
}

// mark tells what is held of a bundle from what else might be, as far as a verdict depends on it.
type mark struct {
	version         int32
	digest          string
	deleted, isLost bool
}

func markOf(e inbox.Entry) mark {
	return mark{e.Spec.Version, e.Spec.Digest(), e.Spec.IsDelete(), e.Lost}
}

// unsure differs from the mark of every entry.
var unsure = mark{version: -1}

// writer is the one goroutine's part of a journal.
type writer struct {
	Config
	files    files
	redactor *redact.Redactor
	// told has what a replay of the open file alone would hold.
	told map[inbox.Key]mark
	// lost counts the lines that the next gap stands for.
	lost     int64
	lostWhy  string
	isFaulty bool
}

func newWriter(config Config) *writer {
	return &writer{Config: config, files: files{dir: filepath.Join(config.StateDir, dirName), maxBytes: config.MaxBytes}, told: map[inbox.Key]mark{}}
}

func (w *writer) missed(count int64, why string) {
	w.lost, w.lostWhy = w.lost+count, why
	clear(w.told)
}

func (w *writer) write(it item) {
	err := w.tryWrite(it)
	if err != nil {
		w.files.close()
		if w.missed(1, err.Error()); !w.isFaulty {
			w.Logger.Warn("cannot write the journal; it will have a gap", "error", err)
		}
	}
	w.isFaulty = err != nil
}

func (w *writer) tryWrite(it item) error {
	if w.redactor == nil && !w.KeepSecrets {
		key, err := loadKey(w.files.dir)
		if err != nil {
			return err
		}
		w.redactor = redact.Keyed(key)
	}
	isNew := w.files.open == nil
	if isNew {
		if err := w.files.resume(); err != nil {
			return err
		}
	}
	text, told := w.compose(it, isNew)
	if !w.files.hasRoom(len(text)) {
		if err := w.files.rotate(); err != nil {
			return err
		}
		clear(w.told)
		text, told = w.compose(it, true)
	}
	if err := w.files.append(text); err != nil {
		return err
	}
	maps.Copy(w.told, told)
	w.lost = 0
	return nil
}

// compose returns the item's line and those that must precede it, which always fit one file,
// and what a replay learns from them.
func (w *writer) compose(it item, withHeader bool) (text []byte, told map[inbox.Key]mark) {
	add := func(line recording.Line) {
		line.Time, line.Cluster = it.line.Time, w.Cluster
		const share = 3 // Two lines may be large.
		text = append(text, recording.Marshal(line, w.redactor, int(min(w.files.fileBytes()/share, recording.MaxLineBytes)))...)
	}
	if withHeader {
		add(recording.HeaderLine(recording.FromJournal, w.redactor))
	}
	if w.lost > 0 {
		add(recording.Gap(fmt.Sprintf("%d events were not written: %.200s", w.lost, w.lostWhy), time.Time{}))
	}

	told = map[inbox.Key]mark{}
	if held, isExact := w.toCarry(it); held != nil {
		if line, err := baseline(*held); err == nil {
			add(line)
			told[inbox.KeyOf(held.Spec.Header)] = markOf(*held)
			if !isExact && held.Spec.Digest() == "" { // The version does not say which content this is.
				told[inbox.KeyOf(held.Spec.Header)] = unsure
			}
		}
	}
	add(it.line)
	if d := it.decision; d != nil && d.Verdict == inbox.Accepted {
		told[inbox.KeyOf(d.Spec.Header)] = markOf(d.After)
	}
	return text, told
}

// toCarry returns what was held that the file has yet to say. It is exact if it comes with
// the item, and otherwise read from the state, which may be ahead.
func (w *writer) toCarry(it item) (_ *inbox.Entry, isExact bool) {
	if d := it.decision; d != nil && d.Verdict != inbox.Ignored {
		if d.Before == nil {
			return nil, false
		} else if known, isTold := w.told[inbox.KeyOf(d.Spec.Header)]; isTold && known == markOf(*d.Before) {
			return nil, false
		}
		return d.Before, true
	}
	k := cmp.Or(it.namesake, inbox.KeyOf(it.about))
	if _, isTold := w.told[k]; isTold || (it.namesake == "" && it.about.ID == "") {
		return nil, false
	}
	if held := w.Held(k); held != nil && (it.namesake != "" || held.Spec.Version == it.about.Version) {
		return held, false
	}
	return nil, false
}

func baseline(held inbox.Entry) (recording.Line, error) {
	if held.Lost {
		return recovered(held.Spec.Header), nil
	}
	e, err := codec.Encode(codec.Spec{Spec: held.Spec})
	return recording.Line{Event: e, Baseline: true, Verdict: string(inbox.Accepted)}, err
}
