package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/spokewire/spokewire/internal/agent/identity"
	"github.com/spokewire/spokewire/internal/driver"
	"github.com/spokewire/spokewire/internal/trust"
)

// enrolment is how the agent reaches its broker, and as whom.
type enrolment struct {
	broker driver.Broker
	// identity is nil for an agent without keys.
	identity *identity.Identity
	// token is nil unless there is one that the agent has yet to join with.
	token *trust.Token
}

func (o *options) readEnrolment(logger *slog.Logger) (e enrolment, err error) {
	if o.sourceConfig != "" {
		if e.broker, err = driver.Load(o.driver, o.sourceConfig); err != nil {
			return e, fmt.Errorf("--workload-source-config: %w", err)
		}
	}
	if e.identity, err = identity.Open(o.stateDir, o.cluster, e.broker.IdentityFile, logger); err != nil {
		return e, err
	}
	if o.joinToken != "" {
		token, err := trust.ParseToken(o.joinToken)
		switch {
		case err != nil:
			return e, fmt.Errorf("--join-token: %w", err)
		case e.broker.IdentityFile != "":
			return e, fmt.Errorf("%s already has an identity; give it or --join-token, not both", o.sourceConfig)
		case token.Cluster != "" && token.Cluster != o.cluster:
			return e, fmt.Errorf("--join-token is for cluster %q, and --spoke-cluster-name is %q", token.Cluster, o.cluster)
		case !e.identity.IsFrom(token):
			e.token = &token
		}
	}
	switch {
	case e.identity != nil && o.sourceConfig != "":
		e.broker = e.identity.Renewing(e.broker)
	case e.identity != nil:
		e.broker = e.identity.JoinedBroker()
	case o.sourceConfig == "" && e.token == nil:
		return e, errors.New(`give --join-token, from "hub token create", or --workload-source-config, from "hub cluster add --out"`)
	}
	return e, nil
}

// errJoined has the agent start again with its new identity.
var errJoined = errors.New("the agent has joined")

// join returns errJoined once it has. An agent that has other credentials goes on with those meanwhile, and also if it is refused.
func (o *options) join(ctx context.Context, e enrolment, logger *slog.Logger) error {
	err := identity.Join(ctx, o.stateDir, o.cluster, *e.token, logger)
	switch {
	case err == nil:
		return errJoined
	case ctx.Err() != nil:
		return nil
	case e.canConnect():
		logger.Error("the join token is of no use; keeping the credentials that the agent has", "error", err)
		return nil
	}
	return err
}

// canConnect is false before the first join, even with a broker's file: the agent would obey what is not signed.
func (e enrolment) canConnect() bool { return e.identity != nil || e.token == nil }
