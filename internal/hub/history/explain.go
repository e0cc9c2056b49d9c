package history

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/redact"
	"github.com/spokewire/spokewire/pkg/bundle"
)

// pagesForHealth bounds the search for a bundle's last healthy version.
const pagesForHealth = 16

// Explain says why the bundles of a scope are not healthy. For a scope of one bundle it also speaks of a
// healthy one, and names the change. Online says whether the hub has its broker.
func Explain(ctx context.Context, s *store.Store, q Query, online bool) (v1alpha1.Diagnosis, error) {
	d := v1alpha1.Diagnosis{Items: []v1alpha1.Explanation{}}
	redactor := q.redactor(s)
	var last finding
	err := s.Standings(ctx, q.Scope, func(standing store.Standing) {
		d.Bundles++
		if last = diagnose(standing, online, redactor); !last.Healthy {
			d.Items = append(d.Items, last.Explanation)
		}
	})
	if err != nil || q.Bundle == "" || d.Bundles != 1 {
		return d, err
	}
	err = last.addPast(ctx, s, q.ShowSecrets)
	d.Items = []v1alpha1.Explanation{last.Explanation}
	return d, err
}

// finding is an explanation in the making.
type finding struct {
	v1alpha1.Explanation
	store.Standing
	// onCluster means that the version has arrived, and so that an earlier one may do better.
	onCluster bool
}

func (f *finding) say(format string, args ...any) {
	f.Chain = append(f.Chain, fmt.Sprintf(format, args...))
}

func (f *finding) conclude(reason, cause string, next ...string) {
	f.Reason, f.Cause, f.Next = reason, cause, next
}

// command returns one of the hub's commands for this bundle.
func (f *finding) command(verb string) string {
	return fmt.Sprintf("hub %s %s --cluster %s", verb, f.Name, f.Cluster)
}

// current returns a condition if it is about the bundle's version.
func (f *finding) current(conditionType string) *metav1.Condition {
	if c := meta.FindStatusCondition(f.Status.Conditions, conditionType); c != nil && c.ObservedGeneration == int64(f.Version) {
		return c
	}
	return nil
}

// diagnose follows a version on its way, and stops at the first thing that holds it up.
func diagnose(s store.Standing, online bool, redactor *redact.Redactor) finding {
	s.Status = redactor.Status(s.Status)
	f := finding{Standing: s, Explanation: v1alpha1.Explanation{Cluster: s.Cluster, Bundle: s.Name, Version: s.Current.Version}}
	switch {
	case s.IsStray():
		f.say("The hub has no version of it.")
	case s.Current.Delete:
		f.say("Version %d, a delete, was committed at %s.", f.Version, stamp(s.Current.Time))
	default:
		f.say("Version %d was committed at %s.", f.Version, stamp(s.Current.Time))
	}
	if f.onCluster = !f.isDiverged() && !f.isCutOff(online) && !f.isOnItsWay(); f.onCluster {
		f.diagnoseCluster()
	}
	if len(s.Presence.Duplicates) > 0 {
		f.Next = append(f.Next, "Several agents run under this cluster's name. Stop all but one: "+strings.Join(s.Presence.Duplicates, ", ")+".")
	}
	return f
}

func (f *finding) isDiverged() bool {
	c := f.current(v1alpha1.BundleDiverged)
	if c == nil {
		return false
	}
	f.say("It has diverged since %s, so the hub sends nothing for it: %s.", stamp(f.DivergedSince), c.Message)
	next := fmt.Sprintf("Send the hub's version with %q, apply other content, or delete it.", f.command("resolve")+" --overrule")
	if f.IsStray() || f.Current.Delete {
		next = fmt.Sprintf("Apply the bundle again to keep it, or remove it with %q.", f.command("delete"))
	}
	f.conclude("Diverged", "the cluster holds a version that this hub did not send", next)
	return true
}

func (f *finding) isCutOff(online bool) bool {
	const checkAgent = "Check the site's power and network, and that its agent runs; the agent's /readyz and log say why it cannot connect."
	cluster := f.Cluster
	switch {
	case !online:
		f.sayDelivery()
		f.say("The hub is not connected to its broker, so it sends and hears nothing.")
		f.conclude("BrokerDown", "the hub is not connected to its broker", "Check the broker; the hub's log says why it cannot connect.")
	case f.Enrolment.Closed != "":
		f.sayDelivery()
		cause := map[store.Closure]string{store.Awaited: "the cluster waits to be enrolled", store.Revoked: "the cluster's credentials were revoked"}[f.Enrolment.Closed]
		f.say("Since %s the hub sends nothing to cluster %s: %s.", stamp(f.Enrolment.Since), cluster, cause)
		f.conclude(string(f.Enrolment.Closed), cause, fmt.Sprintf(`Start its agent with a token of "hub token create --cluster %s".`, cluster))
	case f.Presence.Link != store.Online && f.Enrolment.Current().HasExpired(time.Now()):
		f.sayDelivery()
		f.say("The certificate of cluster %s expired at %s.", cluster, stamp(f.Enrolment.Current().Expires))
		f.conclude("CertificateExpired", "the cluster's certificate has expired",
			fmt.Sprintf(`If the site is in good hands, run "hub cluster readmit %s". Its agent then comes back by itself.`, cluster), checkAgent)
	case f.Presence.Link == store.Offline:
		f.sayDelivery()
		f.say("Cluster %s is offline since %s: %s.", cluster, stamp(f.Presence.LastSeen), f.Presence.OfflineCause())
		f.conclude("ClusterOffline", "the cluster is offline", checkAgent, "Nothing is lost: the agent enforces what it holds, and gets the newest version when it returns.")
	case f.Presence.Link == store.NeverHeard && !f.Received:
		f.sayDelivery()
		f.say("No agent of cluster %s has ever been heard.", cluster)
		f.conclude("NeverConnected", "no agent of the cluster has ever connected",
			fmt.Sprintf(`Start its agent with the files from "hub cluster add %s --out DIR". If it runs, its /readyz and log say why it cannot connect.`, cluster))
	default:
		return false
	}
	return true
}

// sayDelivery says how far the version has got.
func (f *finding) sayDelivery() {
	waiting := f.Unreceived()
	if len(waiting) == 0 {
		if health := meta.FindStatusCondition(f.Report.Status.Conditions, bundle.ConditionHealthy); health != nil && health.ObservedGeneration == int64(f.Version) {
			f.say("The agent has it. Its last status, of %s, said that it was %s.", stamp(f.ReportedAt), bundle.HealthOf(*health))
		} else {
			f.say("The agent has it.")
		}
		return
	}
	if f.Withdrawn {
		f.say("Its set has withdrawn revision %d, so it is not sent.", f.Current.Origin.Revision)
		return
	}
	if !f.MissingSince.IsZero() {
		f.say("Since %s the agent no longer holds the bundle, or does not answer for it.", stamp(f.MissingSince))
	}
	subject := "It"
	if len(waiting) > 1 {
		f.say("It waits until the agent has acted on version %d, which protects objects from it.", waiting[0].Version)
		subject = "That"
	}
	switch sent := f.Sent; {
	case sent.Version != waiting[0].Version:
		f.say("%s has not been sent.", subject)
	case sent.Times == 1:
		f.say("%s was sent once, at %s, and not acknowledged.", subject, stamp(sent.First))
	case sent.Times < store.CountedSends:
		f.say("%s was sent %d times since %s, and not acknowledged.", subject, sent.Times, stamp(sent.First))
	default:
		f.say("%s was sent at least %d times since %s, and not acknowledged.", subject, sent.Times, stamp(sent.First))
	}
}

func (f *finding) isOnItsWay() bool {
	if len(f.Unreceived()) == 0 {
		return false
	}
	refusal := meta.FindStatusCondition(f.Status.Conditions, workv1.WorkApplied)
	switch f.sayDelivery(); {
	case f.Withdrawn:
		f.conclude("Withdrawn", "the rollout of its set has halted", fmt.Sprintf(`"hub rollout status %s" says why.`, f.Name))
	case f.Obstacle.Message != "" && f.Obstacle.Current == f.Version:
		f.say("%s", sentence(f.Obstacle.Message))
		f.conclude("Undeliverable", "the bundle is too large to reach the cluster", "Split the bundle, raise the broker's limit, or run Spokewire's agent.")
	case refusal != nil && refusal.Status == metav1.ConditionFalse && refusal.ObservedGeneration == int64(f.Unreceived()[0].Version):
		f.say("The agent answered: %s", sentence(refusal.Message))
		f.classify(applyFaults, refusal.Message)
	default:
		f.conclude("NotAcknowledged", "the agent has not acknowledged the version",
			`The hub goes on sending it. If that lasts, "hub record --cluster `+f.Cluster+` -o FILE" shows what passes the broker; check its limits and access rules, and the agent's log.`)
	}
	return true
}

func (f *finding) diagnoseCluster() {
	applied, health := f.current(workv1.WorkApplied), store.HealthOf(f.Status)
	if health != nil {
		health = f.current(health.Type)
	}
	switch deleting, contest := f.current(workv1.WorkDeleting), f.current(bundle.ConditionContested); {
	case f.Current.Delete && deleting != nil:
		f.say("The agent has it, and is deleting: %s", sentence(deleting.Message))
		f.conclude("Deleting", "the delete waits for objects to go", "If that lasts, look at the finalizers of that object, and at the controller that should remove them.")
	case applied == nil || health == nil && applied.Status == metav1.ConditionTrue:
		f.say("The agent has it, and has not yet reported a result.")
		f.conclude("Pending", "the agent has not yet reported a result", "If that lasts, the cluster's API server or one of its webhooks is slow; the agent's log says which.")
	case applied.Status != metav1.ConditionTrue:
		f.say("The agent has it, and cannot apply it (reported at %s).", stamp(f.ReportedAt))
		f.sayCause(applied.Message)
		f.classify(applyFaults, applied.Message)
	case contest != nil:
		f.say("The agent has applied it, and it does not stay that way.")
		f.say("%s", sentence(contest.Message))
		f.classify(contests, contest.Message)
	case health.Status != metav1.ConditionTrue:
		f.say("The agent has applied it, and it is not %s (reported at %s).", strings.ToLower(health.Type), stamp(f.ReportedAt))
		f.sayCause(health.Message)
		f.classify(healthFaults, health.Message)
	default:
		f.Healthy, f.Reason, f.Cause = true, "Healthy", "nothing is wrong"
		f.say("The agent has applied it, and it is %s (reported at %s).", strings.ToLower(health.Type), stamp(f.ReportedAt))
		if held := f.current(bundle.ConditionHeldBack); held != nil {
			f.say("A change is held back: %s", sentence(held.Message))
		}
	}
}

// sayCause gives an object and the one beneath it a link each.
func (f *finding) sayCause(message string) {
	if at := causeBeneath.FindStringIndex(message); at != nil {
		f.say("%s", sentence(message[:at[0]]))
		message = message[at[0]+len("; "):]
	}
	f.say("%s", sentence(message))
}

// addPast names the change, and the way back.
func (f *finding) addPast(ctx context.Context, s *store.Store, showSecrets bool) error {
	q := Query{Scope: store.Scope{Cluster: f.Cluster, Bundle: f.Name}, ShowSecrets: showSecrets, Limit: 1}
	q.Types, q.Until = []v1alpha1.EntryType{v1alpha1.EntryEdit, v1alpha1.EntryRollback, v1alpha1.EntryDelete}, &store.Point{Time: f.Current.Time}
	edits, err := Read(ctx, s, q)
	if err != nil {
		return err
	}
	if len(edits.Items) > 0 && edits.Items[0].Version == f.Version && !f.IsStray() {
		edit := edits.Items[0]
		f.Chain[0] = fmt.Sprintf("Version %d was committed by %s at %s (event %d): %s", f.Version, edit.Actor, stamp(edit.Time), edit.Sequence, sentence(edit.Message))
	}
	if f.Healthy || !f.onCluster || f.Current.Delete {
		return nil
	}

	q.Types, q.Until, q.pages = []v1alpha1.EntryType{v1alpha1.EntryHealthy}, nil, pagesForHealth
	healthy, err := Read(ctx, s, q)
	if len(healthy.Items) == 0 {
		return err
	}
	last := healthy.Items[0]
	same, err := s.SameSpec(ctx, f.Standing.Bundle, last.Version)
	switch {
	case apierrors.IsNotFound(err): // Only a restore has known that version.
		return nil
	case same:
		f.Next = append(f.Next, fmt.Sprintf("This content was healthy at %s, so look for a change on the cluster too: %s --since %d", stamp(last.Time), f.command("history"), last.Sequence))
	default:
		back := fmt.Sprintf("Go back to it: %s --to %d", f.command("rollback"), last.Version)
		if f.Current.Origin != (store.Origin{}) {
			back = "Take its whole set back: hub rollout undo " + f.Name
		}
		f.Next = append(f.Next, fmt.Sprintf("Version %d was the last healthy one. See what changed: %s --from %[1]d", last.Version, f.command("diff")), back)
	}
	return err
}

func sentence(text string) string {
	return strings.TrimSuffix(cmp.Or(text, "it gives no reason"), ".") + "."
}
