package store_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/eventlog"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/hub/store/storetest"
	"github.com/spokewire/spokewire/test/fixture"
)

// has reports whether a text has a word, as it is or at the start of some base64.
func has(text, word string) bool {
	return strings.Contains(text, word) || strings.Contains(text, encoded(word[:len(word)/3*3]))
}

func (k keeper) blobs() (blobs []eventlog.Blob) {
	k.t.Helper()
	require.NoError(k.t, k.Log.View(k.t.Context(), func(r eventlog.Reader) (err error) {
		blobs, err = r.BlobsAfter("", 1<<20)
		return err
	}))
	return blobs
}

// decrypted reads a blob as docs/storage.md says, with none of the store's code.
func (k keeper) decrypted(blob eventlog.Blob) string {
	k.t.Helper()
	if blob.Encoding == "identity" {
		return string(blob.Data)
	}
	key := hmac.New(sha256.New, storetest.Key)
	key.Write([]byte("blob encryption\x00"))
	sealed, err := jose.ParseEncryptedCompact(string(blob.Data), []jose.KeyAlgorithm{jose.DIRECT}, []jose.ContentEncryption{jose.A256GCM})
	require.NoError(k.t, err)
	content, err := sealed.Decrypt(key.Sum(nil))
	require.NoError(k.t, err)
	if blob.Encoding == "erased" {
		var remnant struct{ Content []byte }
		require.NoError(k.t, json.Unmarshal(content, &remnant))
		content = remnant.Content
	}
	return string(content)
}

func asText(value any, err error) string {
	text, _ := json.Marshal(value)
	if err != nil {
		return "error: " + err.Error()
	}
	return string(text)
}

// requireSealed checks what putEverywhere has stored last.
func (k keeper) requireSealed(db database, word string) {
	k.t.Helper()
	ctx := k.t.Context()
	files := db.files()
	assert.False(k.t, has(files, "hunter2-old-") || has(files, word) || has(files, "shopkeeper"), "the files have a value")
	assert.True(k.t, has(files, "in the clear"), "a manifest without a Secret is not encrypted")

	work, err := k.GetBundle(ctx, "edge1", "shop")
	require.NoError(k.t, err)
	assert.Equal(k.t, quoting("db", word+"2").ResourceStatus, work.Status.ResourceStatus)
	assert.Contains(k.t, work.Status.Conditions[0].Message, word+"2")
	assert.Contains(k.t, work.Annotations[lastApplied], encoded(word+"3"))
	assert.Contains(k.t, asText(work.Spec, nil), encoded(word+"2"))
	spec, _, err := k.DueSpec(ctx, "edge1", "keys")
	assert.Regexp(k.t, fmt.Sprintf(`%s.*pg://%s5@db.*%[2]s4`, encoded(word+"1"), word), asText(spec, err))
	requireRebuilds(k.t, k.Store)
}

func TestNoValueOfASecretIsInTheFilesOrInABackupsLog(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		db := open(t, nil)
		k := keeper{storetest.On(t, db.Log), t}
		k.putEverywhere("hunter2-old-")
		k.putEverywhere("hunter2-new-")
		k.requireSealed(db, "hunter2-new-")

		path := filepath.Join(t.TempDir(), "hub.db")
		k.must(db.Backup(t.Context(), path))
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		copied := inSQLite(t, content)
		keeper{storetest.On(t, copied.Log), t}.requireSealed(copied, "hunter2-new-")
	})
}

// dying is a log that takes only so many more writes.
type dying struct {
	*eventlog.Log
	left *int
}

var errCrash = errors.New("crash")

func (d dying) Update(ctx context.Context, write func(eventlog.Tx) error) error {
	if *d.left--; *d.left < 0 {
		return errCrash
	}
	return d.Log.Update(ctx, write)
}

func (d dying) Purge(ctx context.Context, extent eventlog.Extent) error {
	if *d.left--; *d.left < 0 {
		return errCrash
	}
	return d.Log.Purge(ctx, extent)
}

// The release before format 6 wrote this log: putEverywhere with "hunter2-old-" and "hunter2-new-", and a
// bundle "gone" whose last statuses quote its Secret. The agent has since lost "shop".
func format5(t *testing.T) []byte {
	t.Helper()
	packed, err := os.ReadFile("testdata/format5-secrets.db.gz")
	require.NoError(t, err)
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	require.NoError(t, err)
	content, err := io.ReadAll(reader)
	require.NoError(t, err)
	return content
}

func TestAnUpgradeEncryptsAnOlderLogWhereverItCrashes(t *testing.T) {
	crashEvery := func(t *testing.T, open opener, stride int) {
		for writes, crashed := stride-1, true; crashed; writes += stride {
			db := open(t, format5(t))
			require.True(t, has(db.files(), "hunter2-old-"))
			_, err := store.Open(t.Context(), dying{db.Log, new(writes)}, storetest.Key, "")
			if crashed = err != nil; crashed {
				require.ErrorIs(t, err, errCrash)
			}
			inspected, err := store.Inspect(t.Context(), db.Log, storetest.Key)
			require.NoError(t, err)
			audit, err := inspected.Verify(t.Context())
			require.NoError(t, err)
			require.Empty(t, slices.Concat(audit.Damage.First, audit.Mismatches.First), "after %d writes", writes)

			k := keeper{storetest.On(t, db.Log), t}
			k.requireSealed(db, "hunter2-new-")
			_, err = store.Open(t.Context(), dying{db.Log, new(1)}, storetest.Key, "")
			require.NoError(t, err, "a later start has nothing to do")
		}
	}
	t.Run("sqlite", func(t *testing.T) { crashEvery(t, inSQLite, 1) })
	t.Run("postgres", func(t *testing.T) { crashEvery(t, inPostgres, 5) }) // Each round takes a database.
}

func TestAnUpgradeGivesADamagedStatusNoNewChecksum(t *testing.T) {
	db := inSQLite(t, bytes.ReplaceAll(format5(t), []byte(`\"hunter2-old-2`), []byte(`\"flipped-bits2`)))
	audit, err := storetest.On(t, db.Log).Verify(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"event 4 fails its checksum"}, audit.Damage.First)
	assert.False(t, has(db.files(), "hunter2-new-"))
}

func TestOnlyAStatusThatTellsOfASecretHasABlobAndRetentionRemovesIt(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		k := keeper{storetest.On(t, open(t, nil).Log), t}
		k.putCluster("edge1", "{}")
		k.putWork("edge1", "", secret("db", "value"))
		before := len(k.blobs())
		k.report(fixture.Parse[workv1.ManifestWorkStatus](`resourceStatus: {manifests: [
			{resourceMeta: {kind: Secret, name: db}, conditions: [{type: Applied, status: "True", message: Apply manifest complete}]},
			{resourceMeta: {kind: Pod, name: web}, statusFeedback: {values: [{name: a, fieldValue: {jsonRaw: '{"secretName":"db"}'}}]}}]}`))
		require.Len(t, k.blobs(), before)

		for _, value := range []string{"same", "other", "same"} {
			k.report(quoting("db", value))
		}
		require.Len(t, k.blobs(), before+3)
		_, _, err := k.Compact(t.Context(), time.Now(), 0)
		require.NoError(t, err)
		assert.Len(t, k.blobs(), before+1)
		assert.Equal(t, quoting("db", "same").ResourceStatus, get(t, k.Store).Status.ResourceStatus)
		requireRebuilds(t, k.Store)
	})
}
