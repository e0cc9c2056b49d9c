package store

import (
	"cmp"
	"context"
	"crypto/hmac"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
)

// tokenStream is followed by a token's ID. Tokens are few, and have no projection.
const tokenStream = "tokens/"

// The events of a join token. The data of each is a whole [joinToken].
const (
	TokenCreated = "io.spokewire.token.created"
	TokenUsed    = "io.spokewire.token.used"
	TokenRevoked = "io.spokewire.token.revoked"
)

var tokenTypes = []string{TokenCreated, TokenUsed, TokenRevoked}

const tokenIDLength = 12

type joinToken struct {
	// Hash is keyed.
	Hash    string    `json:"hash"`
	Creator string    `json:"creator"`
	Expires time.Time `json:"expires"`
	// Cluster and Enrolment are those that it is for, or that it has made.
	Cluster   string            `json:"cluster,omitempty"`
	Enrolment string            `json:"enrolment,omitempty"`
	Labels    map[string]string `json:"labels,omitempty"`
	// HolderHash is that of all the public keys that it was used for.
	HolderHash string `json:"holderHash,omitempty"`

	state  v1alpha1.TokenState
	events int64
}

func (t joinToken) id() string { return t.Hash[:tokenIDLength] }

func (t joinToken) show() v1alpha1.Token {
	return v1alpha1.Token{ID: t.id(), State: t.state, Cluster: t.Cluster, Creator: t.Creator, Expires: t.Expires}
}

// token returns the zero value if there is none.
func (v view) token(id string) (t joinToken, _ error) {
	events, err := v.reader.Latest(tokenStream+id, tokenTypes, present)
	if err != nil || len(events) == 0 {
		return t, err
	}
	last := events[len(events)-1]
	restored, err := v.lastOfHub(HubRestored, &Restoration{})
	if err := errors.Join(err, decode(last, &t)); err != nil {
		return t, err
	}
	c, err := v.cluster(t.Cluster)
	switch t.events = last.Version; {
	case last.Type == TokenUsed:
		t.state = v1alpha1.TokenUsed
	// A restore has lost whether it was used after the backup.
	case last.Type == TokenRevoked, restored.Seq > last.Seq, t.Cluster != "" && (!c.Exists || c.registration().ID != t.Enrolment):
		t.state = v1alpha1.TokenRevoked
	case !time.Now().Before(t.Expires):
		t.state = v1alpha1.TokenExpired
	default:
		t.state = v1alpha1.TokenUnused
	}
	return t, err
}

func (t *Tx) changeToken(token joinToken, eventType string) error {
	_, err := t.append(tokenStream+token.id(), token.events+1, eventType, token)
	return err
}

// CreateToken stores a join token. If it is for one cluster, that is sent nothing until its agent has joined.
func (s *Store) CreateToken(ctx context.Context, r Request, want v1alpha1.TokenRequest, secret string) (v1alpha1.Token, error) {
	if err := validateCluster(labelled(cmp.Or(want.Cluster, "any"), want.Labels)); err != nil {
		return v1alpha1.Token{}, err
	}
	return write(ctx, s, r, func(tx *Tx) (v1alpha1.Token, error) {
		token := joinToken{
			Hash: s.key.sum("join token", []byte(secret)), Creator: r.Actor, Expires: tx.now.Add(time.Duration(want.Seconds) * time.Second),
			Cluster: want.Cluster, Labels: want.Labels, state: v1alpha1.TokenUnused,
		}
		if want.Cluster != "" {
			c, err := tx.claim(token, want.Cluster)
			if err == nil {
				err = tx.await(c)
			}
			if err != nil {
				return v1alpha1.Token{}, err
			}
			token.Enrolment, token.Labels = c.registration().ID, nil
		}
		return token.show(), tx.changeToken(token, TokenCreated)
	})
}

func labelled(name string, labels map[string]string) *v1alpha1.Cluster {
	return &v1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}
}

// claim returns a cluster that a token may enrol, and adds it if there is none.
func (t *Tx) claim(token joinToken, name string) (*cluster, error) {
	c, err := t.cluster(name)
	var refusal string
	switch {
	case err != nil:
		return nil, err
	case !c.Exists:
		edit, _, err := t.newClusterEdit(labelled(name, token.Labels))
		if err != nil {
			return nil, err
		}
		return c, t.addCluster(c, edit)
	case c.registration().Claimed:
		refusal = `it is already enrolled, and a token cannot take it over; to replace its agent, first run "hub cluster revoke %s"`
	case token.Cluster == "": // Bundles may be waiting there, and an earlier release kept no record of its certificates.
		refusal = `it exists, and so takes only a token of "hub token create --cluster %s"`
	case len(token.Labels) > 0:
		refusal = `it exists, and a token's labels are only for a new cluster; set them with "hub cluster add %s --label", and make a token without`
	default:
		return c, t.await(c)
	}
	return nil, apierrors.NewConflict(clusterResource, name, fmt.Errorf(refusal, name))
}

// Join uses a token up, and enrols an agent. It may ask again for the same keys while the token lasts, since the answer may get lost.
func (s *Store) Join(ctx context.Context, secret, name string, a Agent, tlsKey []byte) (Registration, error) {
	hash, holder := s.key.sum("join token", []byte(secret)), s.key.sum("join holder", slices.Concat(a.Keys.Signing, a.Keys.Sealing, tlsKey))
	// Anyone may ask, so only a good token gets to wait for the log's lock.
	if _, err := read(ctx, s, func(v view) (joinToken, error) { return v.usableToken(hash, holder, name, a) }); err != nil {
		return Registration{}, err
	}
	return write(ctx, s, Request{Actor: "token:" + hash[:tokenIDLength]}, func(tx *Tx) (Registration, error) {
		token, err := tx.usableToken(hash, holder, name, a)
		if err != nil {
			return Registration{}, err
		} else if token.state == v1alpha1.TokenUsed {
			c, err := tx.cluster(name)
			return c.registration(), err
		}
		c, err := tx.claim(token, name)
		if err == nil {
			err = tx.enrol(c, a)
		}
		if err != nil {
			return Registration{}, err
		}
		token.Cluster, token.Enrolment, token.HolderHash = name, c.registration().ID, holder
		return c.registration(), tx.changeToken(token, TokenUsed)
	})
}

func (v view) usableToken(hash, holder, name string, a Agent) (joinToken, error) {
	token, err := v.token(hash[:tokenIDLength])
	c, clusterErr := v.cluster(token.Cluster)
	var refusal string
	switch isRepeat := token.HolderHash == holder && c.Exists && c.Enrolment.indexOf(a.Keys) >= 0 && time.Now().Before(token.Expires); {
	case err != nil || clusterErr != nil:
		return token, errors.Join(err, clusterErr)
	case !hmac.Equal([]byte(token.Hash), []byte(hash)):
		refusal = "is not one of this hub's"
	case token.state == v1alpha1.TokenUsed && !isRepeat:
		refusal = "was already used"
	case token.state == v1alpha1.TokenExpired:
		refusal = "has expired"
	case token.state == v1alpha1.TokenRevoked:
		refusal = "was revoked, with its cluster or by a restore if not by itself"
	case token.Cluster != "" && token.Cluster != name:
		refusal = "is for cluster " + token.Cluster
	default:
		return token, nil
	}
	return token, apierrors.NewUnauthorized(fmt.Sprintf(`the join token %s; "hub token create" makes another`, refusal))
}

// RevokeToken voids a token that is unused.
func (s *Store) RevokeToken(ctx context.Context, r Request, id string) (v1alpha1.Token, error) {
	return write(ctx, s, r, func(tx *Tx) (v1alpha1.Token, error) {
		token, err := tx.token(id)
		switch {
		case err != nil:
			return v1alpha1.Token{}, err
		case token.events == 0:
			return v1alpha1.Token{}, notFound(`there is no token with that ID; "hub token list" lists them`)
		case token.state == v1alpha1.TokenUsed:
			return v1alpha1.Token{}, apierrors.NewBadRequest(fmt.Sprintf(`the token was already used; "hub cluster revoke %s" cuts its agent off`, token.Cluster))
		case token.state == v1alpha1.TokenUnused:
			token.state, err = v1alpha1.TokenRevoked, tx.changeToken(token, TokenRevoked)
		}
		return token.show(), err
	})
}

// Tokens returns all that were ever made, by their end.
func (s *Store) Tokens(ctx context.Context) ([]v1alpha1.Token, error) {
	return read(ctx, s, func(v view) ([]v1alpha1.Token, error) {
		streams, err := v.reader.Streams(tokenStream)
		if err != nil {
			return nil, err
		}
		tokens := make([]v1alpha1.Token, len(streams))
		for i, stream := range streams {
			token, err := v.token(strings.TrimPrefix(stream, tokenStream))
			if err != nil {
				return nil, err
			}
			tokens[i] = token.show()
		}
		slices.SortStableFunc(tokens, func(a, b v1alpha1.Token) int { return a.Expires.Compare(b.Expires) })
		return tokens, nil
	})
}
