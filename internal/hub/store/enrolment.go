package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
)

// Events of a cluster's stream. The data of each is its whole [Enrolment].
const (
	ClusterAwaited    = "io.spokewire.cluster.awaited"
	ClusterEnrolled   = "io.spokewire.cluster.enrolled"
	ClusterRenewed    = "io.spokewire.cluster.renewed"
	ClusterReadmitted = "io.spokewire.cluster.readmitted"
	ClusterRevoked    = "io.spokewire.cluster.revoked"
)

// maxAgents bounds the work of trying each key. One more drops the oldest that is not current.
const maxAgents = 8

// Closure says why a cluster is neither sent anything nor heard.
type Closure string

// The closures.
const (
	Awaited Closure = "AwaitingEnrolment"
	Revoked Closure = "Revoked"
)

// Enrolment says who may speak for a cluster. With the zero value, anyone may whom the broker lets.
type Enrolment struct {
	// Epoch rises each time that it is closed, which voids every credential before.
	Epoch  int     `json:"epoch,omitempty"`
	Closed Closure `json:"closed,omitempty"`
	// Since is when it was last opened or closed.
	Since time.Time `json:"since,omitzero"`
	// Agents has the pinned keys, oldest first.
	Agents []Agent `json:"agents,omitempty"`
	// KeylessRevision is that of the hub's keys when credentials without keys were last issued.
	KeylessRevision int64     `json:"keylessRevision,omitempty"`
	ReadmittedUntil time.Time `json:"readmittedUntil,omitzero"`
}

// Agent is one holder of a cluster's credentials.
type Agent struct {
	// Keys is zero for one that has none.
	Keys v1alpha1.PublicKeys `json:"keys"`
	// KeysRevision is that of the hub's keys which it is known to hold.
	KeysRevision int64 `json:"keysRevision"`
	v1alpha1.Validity
	// Spare marks further credentials that have not been heard yet.
	Spare bool `json:"spare,omitempty"`
}

// current returns the index of the agent that is taken to be running, or -1.
func (e Enrolment) current() int {
	for i, a := range slices.Backward(e.Agents) {
		if !a.Spare {
			return i
		}
	}
	return -1
}

// Current returns the agent that is taken to be running, or the zero value.
func (e Enrolment) Current() (a Agent) {
	if at := e.current(); at >= 0 {
		a = e.Agents[at]
	}
	return a
}

// PublicKeys returns those of the agents.
func (e Enrolment) PublicKeys() []v1alpha1.PublicKeys {
	keys := make([]v1alpha1.PublicKeys, len(e.Agents))
	for i, a := range e.Agents {
		keys[i] = a.Keys
	}
	return keys
}

func (e Enrolment) indexOf(keys v1alpha1.PublicKeys) int {
	return slices.IndexFunc(e.Agents, func(a Agent) bool { return bytes.Equal(a.Keys.Signing, keys.Signing) })
}

// Registration is a cluster's enrolment as it stands.
type Registration struct {
	Enrolment
	Cluster string
	// ID is in its certificates and signatures.
	ID string
	// Claimed means that credentials for it exist, or that an agent without any has been heard.
	Claimed bool
}

func (c *cluster) registration() Registration {
	e := c.Enrolment
	m := Registration{e, c.Name, string(c.UID), e.Closed == "" && (len(e.Agents) > 0 || e.KeylessRevision > 0 || c.Presence.Link != NeverHeard)}
	if e.Epoch > 0 {
		m.ID = fmt.Sprintf("%s.%d", c.UID, e.Epoch)
	}
	return m
}

// Succeeds reports whether an ID is that of any enrolment of this very cluster.
func (r Registration) Succeeds(id string) bool {
	uid, _, _ := strings.Cut(r.ID, ".")
	return uid != "" && strings.HasPrefix(id, uid)
}

// IsOpen is false for a cluster that is closed, and for the zero value.
func (r Registration) IsOpen() bool { return r.ID != "" && r.Closed == "" }

// Registration returns the enrolment of a cluster.
func (s *Store) Registration(ctx context.Context, name string) (Registration, error) {
	return read(ctx, s, func(v view) (Registration, error) {
		c, err := v.existingCluster(name, Preconditions{})
		if err != nil {
			return Registration{}, err
		}
		return c.registration(), nil
	})
}

// Registrations returns those of all clusters, by name.
func (s *Store) Registrations(ctx context.Context) ([]Registration, error) {
	return read(ctx, s, func(v view) (all []Registration, _ error) {
		clusters, err := loadAll[*cluster](v, clustersTable, "")
		for _, c := range clusters {
			if c.Exists {
				all = append(all, c.registration())
			}
		}
		return all, err
	})
}

func (s *Store) changeEnrolment(ctx context.Context, r Request, name string, change func(*Tx, *cluster) error) (Registration, error) {
	return write(ctx, s, r, func(tx *Tx) (Registration, error) {
		c, err := tx.existingCluster(name, Preconditions{})
		if err == nil {
			err = change(tx, c)
		}
		if err != nil {
			return Registration{}, err
		}
		return c.registration(), nil
	})
}

// Enrol adds a holder of credentials, and opens the cluster if it was closed.
func (s *Store) Enrol(ctx context.Context, r Request, name string, a Agent) (Registration, error) {
	return s.changeEnrolment(ctx, r, name, func(tx *Tx, c *cluster) error { return tx.enrol(c, a) })
}

func (t *Tx) enrol(c *cluster, a Agent) error {
	if a.Keys.Signing != nil && len(c.Enrolment.Agents) == 0 { // Certificates without keys end here.
		if err := t.await(c); err != nil {
			return err
		}
	}
	e := c.Enrolment
	if e.Closed != "" {
		e.Closed, e.Since = "", t.now
	}
	switch {
	case a.Keys.Signing != nil:
		a.Spare = len(e.Agents) > 0
		if e.Agents = append(slices.Clone(e.Agents), a); len(e.Agents) > maxAgents {
			dropped := 0
			if e.current() == 0 {
				dropped = 1
			}
			e.Agents = slices.Delete(e.Agents, dropped, dropped+1)
		}
	case len(e.Agents) > 0:
		return apierrors.NewConflict(clusterResource, c.Name,
			fmt.Errorf(`it is enrolled with keys, and would refuse an agent without; to give that protection up, first run "hub cluster revoke %s"`, c.Name))
	default:
		e.KeylessRevision = a.KeysRevision
	}
	return t.changeCluster(c, ClusterEnrolled, e)
}

func (t *Tx) await(c *cluster) error {
	if c.Enrolment.Closed != "" {
		return nil
	}
	return t.changeCluster(c, ClusterAwaited, Enrolment{Epoch: c.Enrolment.Epoch + 1, Closed: Awaited, Since: t.now})
}

// Revoke voids every credential of a cluster, and every join token for it. Its bundles stay.
func (s *Store) Revoke(ctx context.Context, r Request, name string) (Registration, error) {
	return s.changeEnrolment(ctx, r, name, func(tx *Tx, c *cluster) error {
		return tx.changeCluster(c, ClusterRevoked, Enrolment{Epoch: c.Enrolment.Epoch + 1, Closed: Revoked, Since: tx.now})
	})
}

// Readmit lets a cluster's agent renew once, within some time, although its certificate has expired.
func (s *Store) Readmit(ctx context.Context, r Request, name string, within time.Duration) (Registration, error) {
	return s.changeEnrolment(ctx, r, name, func(tx *Tx, c *cluster) error {
		e := c.Enrolment
		if len(e.Agents) == 0 {
			return apierrors.NewConflict(clusterResource, name, fmt.Errorf(`the hub has no key of its agent; enrol it with "hub token create --cluster %s"`, name))
		}
		e.ReadmittedUntil = tx.now.Add(within)
		return tx.changeCluster(c, ClusterReadmitted, e)
	})
}

// Renew records what an agent holds now, if it still belongs to the enrolment that was read.
func (s *Store) Renew(ctx context.Context, read Registration, a Agent, endsReadmission bool) error {
	_, err := s.changeEnrolment(ctx, Request{Actor: "cluster:" + read.Cluster}, read.Cluster, func(tx *Tx, c *cluster) error {
		e := c.Enrolment
		at := e.indexOf(a.Keys)
		if at < 0 || c.registration().ID != read.ID {
			return apierrors.NewConflict(clusterResource, c.Name, errors.New("its credentials were revoked"))
		}
		if e.Agents = slices.Clone(e.Agents); endsReadmission {
			e.ReadmittedUntil = time.Time{}
		}
		e.Agents = append(slices.Delete(e.Agents, at, at+1), a) // That makes it the current one.
		return tx.changeCluster(c, ClusterRenewed, e)
	})
	return err
}
