package eventlog

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/spokewire/spokewire/test/testenv"
)

func awaitAvailable(t *testing.T, p *Postgres, want bool) {
	t.Helper()
	testenv.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, want, p.Available() == nil) })
}

// behindProxy opens a log whose network can be broken.
func behindProxy(t *testing.T, url string) (*Postgres, *testenv.Proxy) {
	t.Helper()
	proxy := testenv.NewProxy(t, server.Address)
	return openPostgres(t, strings.Replace(url, server.Address, proxy.Address, 1)), proxy
}

func TestReplicasStartTogetherAndMissNoEvent(t *testing.T) {
	t.Parallel()
	const replicas, writers, writes = 3, 3, 30
	url := newURL(t)
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	g, ctx := errgroup.WithContext(ctx)
	for range replicas {
		g.Go(func() error {
			p, err := tryPostgres(ctx, url)
			if err != nil {
				return err
			}
			t.Cleanup(func() { assert.NoError(t, p.Close()) })
			for range writers {
				g.Go(func() (err error) {
					for i := 0; err == nil && i < writes; i++ {
						err = p.Update(ctx, countUp)
					}
					return err
				})
			}
			var seen int64
			return followUpTo(ctx, p.Log, 0, replicas*writers*writes, func(e Event) {
				seen++
				assert.Equal(t, []int64{seen, seen}, []int64{e.Seq, e.Version})
			})
		})
	}
	require.NoError(t, g.Wait())
}

// countUp fails with ErrVersionTaken if it reads a row that is out of date.
func countUp(tx Tx) error {
	text, err := tx.Get("t", "count")
	if err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	count, _ := strconv.ParseInt(string(text), 10, 64)
	_, err = tx.Append(event("counter", count+1, "x"))
	return errors.Join(err, tx.Put("t", "count", strconv.AppendInt(nil, count+1, 10)))
}

func TestThePollFindsWhatNoNotificationTells(t *testing.T) {
	t.Parallel()
	url := newURL(t)
	changed := openPostgres(t, url).Changed()
	require.NoError(t, testenv.Exec(t.Context(), url, `UPDATE head SET seq = 1`))
	testenv.Receive(t, changed)
}

func TestOnlyAnEmptySchemaBecomesALog(t *testing.T) {
	t.Parallel()
	url := newURL(t)
	_, err := OpenPostgres(t.Context(), PostgresConfig{URL: url})
	require.ErrorIs(t, err, ErrNoLog)
	for _, foreign := range []string{`CREATE TABLE events (id int)`, `CREATE TABLE format AS SELECT 1 AS version`} {
		require.NoError(t, testenv.Exec(t.Context(), url, foreign))
		_, err = tryPostgres(t.Context(), url)
		require.ErrorContains(t, err, "not a Spokewire event log (events")
	}

	_, err = tryPostgres(t.Context(), url+"&search_path=one")
	require.ErrorContains(t, err, "make one with CREATE SCHEMA")
	require.NoError(t, testenv.Exec(t.Context(), url, `CREATE SCHEMA one; CREATE SCHEMA two`))
	one, two := openPostgres(t, url+"&search_path=one"), openPostgres(t, url+"&search_path=two")
	require.NoError(t, add(t, one.Log, event("a", 1, "x")))
	assert.Empty(t, must(view(t, two.Log, allEvents)))
	testenv.Receive(t, lead(t, one).terms)
	testenv.Receive(t, lead(t, two).terms)
}

func TestAReplicaStandsBackFromANewerFormat(t *testing.T) {
	t.Parallel()
	url := newURL(t)
	p := openPostgres(t, url)
	require.NoError(t, testenv.Exec(t.Context(), url, `UPDATE format SET version = version + 1`))
	require.ErrorContains(t, add(t, p.Log, event("a", 1, "x")), "upgrade the hub")
	awaitAvailable(t, p, false)
}

func TestCommitsAreDurableWhateverTheDatabasesDefault(t *testing.T) {
	t.Parallel()
	url := newURL(t)
	require.NoError(t, testenv.Exec(t.Context(), url, `DO $$ BEGIN EXECUTE 'ALTER DATABASE ' || current_database() || ' SET synchronous_commit = off'; END $$`))
	require.NoError(t, openPostgres(t, url).Update(t.Context(), func(tx Tx) error {
		assert.Equal(t, []string{"on"}, must(collect(tx.(*overlay).db, scanOne[string], `SELECT current_setting('synchronous_commit')::bytea`)))
		return nil
	}))
}

func TestNoErrorHasThePassword(t *testing.T) {
	t.Parallel()
	good, closed := newURL(t), testenv.FreeAddress()
	for url, want := range map[string]string{
		strings.Replace(good, testenv.PostgresPassword, "s3cret", 1): "password authentication failed",
		"postgres://hub:s3cret@" + closed + "/hub":                   "connection refused",
		"postgres://" + closed + "/hub?password=s3cret":              "connection refused",
		"postgres://hub:s3cret@127.0.0.1:port/hub":                   "not valid",
		"postgres://hub:s3cret%zz@" + closed + "/hub":                "not valid",
		"postgres://hub:1/s3cret@" + closed + "/hub":                 "ambiguous",
		"postgres://hub:a@s3cret@" + closed + "/hub":                 "ambiguous",
		"mysql://hub:s3cret@" + closed + "/hub":                      "must look like",
		"host=127.0.0.1 password=s3cret":                             "must look like",
	} {
		_, err := tryPostgres(t.Context(), url)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "s3cret")
	}
}

func TestAnOutageStoresNothingAndPasses(t *testing.T) {
	t.Parallel()
	own := testenv.NewPostgres(t)
	p := openPostgres(t, own.NewDatabase(t))
	for i, stop := range []func(){func() { require.NoError(t, own.Stop()) }, own.Kill} {
		require.NoError(t, p.Update(t.Context(), countUp))
		stop()
		awaitAvailable(t, p, false)
		require.ErrorIs(t, p.Update(t.Context(), countUp), ErrUnavailable)
		_, err := view(t, p.Log, allEvents)
		require.ErrorIs(t, err, ErrUnavailable)

		require.NoError(t, own.Start(t.Context()))
		awaitAvailable(t, p, true)
		assert.Len(t, must(view(t, p.Log, allEvents)), i+1)
	}
}

func TestACommitWithoutAnAnswerIsOfUnknownOutcome(t *testing.T) {
	t.Parallel()
	url := newURL(t)
	p, proxy := behindProxy(t, url)
	// The commit waits for a lock, which the test holds until the way back is cut.
	require.NoError(t, testenv.Exec(t.Context(), url, `
		CREATE FUNCTION wait() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_advisory_xact_lock(7); RETURN NULL; END $$;
		CREATE CONSTRAINT TRIGGER wait AFTER INSERT ON events INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION wait()`))
	direct := openPostgres(t, url)
	outcome := make(chan error, 1)
	require.NoError(t, direct.View(t.Context(), func(r Reader) error {
		must(collect(r.(reader), scanOne[bool], `SELECT pg_try_advisory_xact_lock(7)`))
		go func() { outcome <- p.Update(t.Context(), countUp) }()
		testenv.Eventually(t, func(c *assert.CollectT) {
			assert.NotEmpty(c, must(collect(r.(reader), scanOne[int64], `SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND objid = 7 AND NOT granted`)))
		})
		proxy.Stall()
		return nil
	}))
	err := testenv.Receive(t, outcome)
	require.ErrorIs(t, err, ErrOutcomeUnknown)
	require.NotErrorIs(t, err, ErrUnavailable)
	assert.Len(t, must(view(t, direct.Log, allEvents)), 1, "it was stored")
	proxy.Resume()
}

// candidate leads whenever it can.
type candidate struct {
	terms   chan *Term
	waiting chan struct{}
	working atomic.Bool
	stop    func()
}

func lead(t *testing.T, p *Postgres) *candidate {
	t.Helper()
	c := &candidate{terms: make(chan *Term, 100), waiting: make(chan struct{})}
	c.stop = testenv.Background(t, func(ctx context.Context) error {
		for goOn := true; goOn; goOn = pause(ctx, retryEvery) {
			_ = p.Lead(ctx, Candidate{Online: func() bool { return true }, Waiting: func() {
				select {
				case c.waiting <- struct{}{}:
				default:
				}
			}, Work: func(ctx context.Context, term *Term) error {
				c.working.Store(true)
				defer c.working.Store(false)
				c.terms <- term
				<-ctx.Done()
				return nil
			}})
		}
		return nil
	})
	return c
}

func TestALeaderThatIsCutOffInAWriteIsReplacedAndFenced(t *testing.T) {
	t.Parallel()
	url := newURL(t)
	cutOff, proxy := behindProxy(t, url)
	first := lead(t, cutOff)
	old := testenv.Receive(t, first.terms)
	other := openPostgres(t, url)
	second := lead(t, other)
	testenv.Receive(t, second.waiting)
	testenv.Eventually(t, func(c *assert.CollectT) { assert.True(c, other.LeaderOnline()) })
	require.NoError(t, old.Update(t.Context(), countUp))

	var next *Term
	require.ErrorIs(t, old.Update(t.Context(), func(tx Tx) error {
		require.NoError(t, countUp(tx))
		must(allEvents(tx))
		proxy.Stall()
		next = testenv.Receive(t, second.terms)
		assert.False(t, first.working.Load(), "it has stood down by then")
		return next.Update(t.Context(), countUp)
	}), ErrUnavailable)

	proxy.Resume()
	awaitAvailable(t, cutOff, true)
	testenv.Receive(t, first.waiting)
	require.ErrorIs(t, old.Update(t.Context(), countUp), ErrDeposed)
	require.NoError(t, cutOff.Update(t.Context(), countUp), "it still serves")
	assert.Equal(t, []int64{1, 2, 3}, seqsOf(must(view(t, other.Log, allEvents))))

	second.stop()
	assert.Greater(t, testenv.Receive(t, first.terms).Number, next.Number)
	first.stop()
	testenv.Eventually(t, func(c *assert.CollectT) { assert.False(c, other.LeaderOnline()) })
}

// No timeout of the server's covers this one, since its statement is still active.
func TestAWriterThatStopsReadingIsEvicted(t *testing.T) {
	t.Parallel()
	p := openPostgres(t, newURL(t))
	s, err := p.db.session(t.Context(), p.db.readers, `BEGIN`)
	require.NoError(t, err)
	defer s.end()
	require.NoError(t, s.lockHead())
	rows, err := s.conn.Query(t.Context(), `SELECT repeat('x', 1000000) FROM generate_series(1, 1000)`)
	require.NoError(t, err)
	defer rows.Close()
	require.NoError(t, p.Update(t.Context(), countUp))
}

func TestACopyToPostgresIsWholeOrAbsent(t *testing.T) {
	t.Parallel()
	from, url := open(t, newPath(t)), newURL(t)
	require.NoError(t, from.Update(t.Context(), func(tx Tx) (err error) {
		for i := range 3 * itemsPerCopy {
			key := strconv.Itoa(i)
			err = errors.Join(err, countUp(tx), tx.PutBlob(Blob{Hash: key, Data: []byte(key)}), tx.Put("t"+key[:1], key, []byte{}))
		}
		return errors.Join(err, tx.Remove(2))
	}))
	content := func(r Reader) ([]any, error) {
		s := r.(reader)
		return []any{must(r.Head()), must(allEvents(r)), must(collect(s, scanBlob, `SELECT * FROM blobs ORDER BY hash`)),
			must(collect(s, scanTableRow, `SELECT * FROM projections ORDER BY name, key`))}, nil
	}

	errNotReady := errors.New("not ready")
	require.ErrorIs(t, from.CopyToPostgres(t.Context(), url, func() error { return errNotReady }), errNotReady)
	_, err := OpenPostgres(t.Context(), PostgresConfig{URL: url})
	require.ErrorIs(t, err, ErrNoLog)

	require.NoError(t, from.CopyToPostgres(t.Context(), url, func() error { return nil }))
	require.ErrorIs(t, CheckVacant(t.Context(), url), ErrOccupied)
	to, back := openPostgres(t, url), newPath(t)
	must(to.Backup(t.Context(), back))
	want := must(view(t, from, content))
	assert.Equal(t, want, must(view(t, to.Log, content)))
	assert.Equal(t, want, must(view(t, open(t, back), content)))
}
