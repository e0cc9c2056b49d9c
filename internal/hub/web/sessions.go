package web

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/google/renameio/v2"
	"k8s.io/apimachinery/pkg/types"
)

const (
	linkLifetime    = 5 * time.Minute
	sessionLifetime = 12 * time.Hour
	// maxGrants bounds the links and the sessions. One more ends the oldest of the actor who has most.
	maxGrants = 1000
)

// grant is what a token stands for.
type grant struct {
	Actor string `json:"actor"`
	// User is empty for the holder of an admin certificate. A user's rights are read from the log at each request.
	User    types.UID `json:"user,omitempty"`
	Expires time.Time `json:"expires"`
}

// grants are keyed by the digests of their tokens, so that their file logs nobody in.
type grants map[string]grant

func digest(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

func (g grants) add(holder grant, lifetime time.Duration) (token string) {
	now := time.Now()
	maps.DeleteFunc(g, func(_ string, old grant) bool { return !now.Before(old.Expires) })
	if len(g) >= maxGrants {
		held := map[string]int{} // So that a viewer cannot log the others out.
		for _, old := range g {
			held[old.Actor]++
		}
		delete(g, slices.MinFunc(slices.Collect(maps.Keys(g)), func(a, b string) int {
			return cmp.Or(held[g[b].Actor]-held[g[a].Actor], g[a].Expires.Compare(g[b].Expires))
		}))
	}
	token = rand.Text()
	g[digest(token)] = grant{holder.Actor, holder.User, now.Add(lifetime)}
	return token
}

func (g grants) find(token string) (_ grant, valid bool) {
	found := g[digest(token)]
	return found, time.Now().Before(found.Expires)
}

// sessions holds the unused links, which a restart ends, and the open sessions, which it does not.
type sessions struct {
	path   string
	logger *slog.Logger

	mu          sync.Mutex
	links, open grants
	// ended is closed, and replaced, at each logout.
	ended chan struct{}
}

const sessionsFormat = 1

type sessionsFile struct {
	Format   int    `json:"format"`
	Sessions grants `json:"sessions"`
}

func openSessions(path string, logger *slog.Logger) *sessions {
	s := &sessions{path: path, logger: logger, links: grants{}, open: grants{}, ended: make(chan struct{})}
	var stored sessionsFile
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &stored)
	}
	if err == nil && stored.Format != sessionsFormat {
		err = fmt.Errorf("%s has format %d, and this hub reads %d", path, stored.Format, sessionsFormat)
	}
	if err == nil {
		maps.Copy(s.open, stored.Sessions)
	} else if !errors.Is(err, fs.ErrNotExist) {
		logger.Warn("cannot read the dashboard's sessions; everyone must log in again", "error", err)
	}
	return s
}

func (s *sessions) newLink(holder grant) (token string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.links.add(holder, linkLifetime)
}

// redeem uses up a link. The session is empty unless that was valid.
func (s *sessions) redeem(link string) (session, actor string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	found, valid := s.links.find(link)
	if delete(s.links, digest(link)); !valid {
		return "", ""
	}
	defer s.save()
	return s.open.add(found, sessionLifetime), found.Actor
}

// find also returns a channel that is closed when any session is next ended.
func (s *sessions) find(token string) (_ grant, valid bool, ended <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	found, valid := s.open.find(token)
	return found, valid, s.ended
}

func (s *sessions) end(token string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, digest(token))
	s.save()
	close(s.ended)
	s.ended = make(chan struct{})
}

// save does not fail a login, since a hub with a full disk is one to look at. It then
// removes the file, or a restart would bring back a session that has ended.
func (s *sessions) save() {
	data, err := json.Marshal(sessionsFile{sessionsFormat, s.open})
	if err == nil {
		err = renameio.WriteFile(s.path, data, 0o600)
	}
	if err != nil {
		s.logger.Warn("cannot store the dashboard's sessions; a restart will end them", "error", errors.Join(err, os.Remove(s.path)))
	}
}
