package identity

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"math"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/spokewire/spokewire/internal/pki"
	"github.com/spokewire/spokewire/internal/trust"
	"github.com/spokewire/spokewire/pkg/transport"
)

// renewBackoff paces requests that bring nothing new.
var renewBackoff = wait.Backoff{Duration: 500 * time.Millisecond, Factor: 2, Jitter: 0.5, Cap: 5 * time.Minute, Steps: math.MaxInt32}

// longestSleep bounds what a step of the clock, or a suspended machine, can delay.
const longestSleep = time.Hour

// renewal is the state of keepRenewed.
type renewal struct {
	*guard
	// nonce stays until it is answered, since an answer may take longer than the next attempt.
	nonce     string
	prompted  bool
	backoff   wait.Backoff
	notBefore time.Time
	// reported keeps a failure that repeats to one line in the log.
	reported string
}

// keepRenewed asks for a new grant when the certificate is due or refused, or the hub prompts for that.
func (g *guard) keepRenewed(ctx context.Context) {
	r := &renewal{guard: g, nonce: rand.Text(), backoff: renewBackoff}
	for {
		sleep := r.next()
		if sleep <= 0 && ctx.Err() == nil {
			r.prompted, r.notBefore = false, time.Now().Add(r.backoff.Step())
			r.report(ctx, r.ask(ctx))
			continue
		}
		select {
		case <-time.After(sleep):
		case <-g.connects:
			r.notBefore = time.Time{}
		case <-g.prompts:
			r.prompted = true
		case e := <-g.grants:
			r.report(ctx, r.accept(e))
		case <-ctx.Done():
			return
		}
	}
}

// next returns the time until the next request.
func (r *renewal) next() time.Duration {
	sleep := longestSleep
	if renewAt := r.id.Grant().RenewAt; r.prompted {
		sleep = 0
	} else if !renewAt.IsZero() {
		sleep = min(sleep, time.Until(renewAt))
	}
	return max(sleep, time.Until(r.notBefore))
}

func (r *renewal) report(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil && !errors.Is(err, transport.ErrOffline) && err.Error() != r.reported {
		r.reported = err.Error()
		r.logger.Warn("cannot renew the credentials; trying again", "expires", r.id.Grant().Expires, "error", err)
	}
}

// ask prefers the broker, which may be all that the site can reach.
func (r *renewal) ask(ctx context.Context) error {
	f, address := r.id.file.Load(), r.id.address()
	request, err := pki.NewRequest(f.TLSKey)
	if err != nil {
		return err
	}
	e, err := trust.NewEvent(trust.RenewalType, address.Cluster, trust.Renewal{
		Nonce: r.nonce, KeysRevision: f.Grant.KeysRevision, Certificate: f.Grant.Certificate, CertificateRequest: request,
	})
	if err != nil {
		return err
	} else if !r.Connected() {
		return r.askAPI(ctx, e)
	}
	topic, err := transport.TopicFor(r.topics.AgentEvents, address)
	if err != nil {
		return err
	}
	return r.Publish(ctx, topic, e)
}

func (r *renewal) askAPI(ctx context.Context, e event.Event) error {
	g, address := r.id.Grant(), r.id.address()
	pins, pinsErr := pki.PinsOf(g.HubCA)
	e, err := r.id.channel().Protect(address, e)
	var answer trust.Posted
	if err = errors.Join(err, pinsErr); err == nil {
		err = post(ctx, g.API, pins, "/clusters/"+g.Cluster+"/renew", trust.Post(e), &answer)
	}
	if err == nil {
		e, _, err = r.id.channel().Open(address, answer.Event(trust.RenewedType))
	}
	if err != nil {
		return err
	}
	return r.accept(e)
}

// accept takes an answer that the hub has signed.
func (r *renewal) accept(e event.Event) error {
	var answer trust.Renewed
	if err := json.Unmarshal(e.Data(), &answer); err != nil || answer.Nonce != r.nonce {
		return err
	}
	f := *r.id.file.Load()
	before := f.Grant
	if f.Grant, r.nonce = answer.Grant, rand.Text(); f.Token != "" {
		f.Grant.API = before.API
	}
	hasNewKeys := f.Grant.KeysRevision != before.KeysRevision
	if !hasNewKeys && f.Grant.Expires.Equal(before.Expires) {
		return nil
	}
	if err := checkGrant(f.Grant); err != nil {
		return err
	} else if err := r.id.adopt(f); err != nil {
		return err
	}
	r.logger.Info("credentials renewed", "expires", f.Grant.Expires, "keys", f.Grant.KeysRevision)
	// Only a request shows the hub that its new keys have arrived.
	r.prompted, r.backoff, r.notBefore, r.reported = hasNewKeys, renewBackoff, time.Time{}, ""
	return nil
}
