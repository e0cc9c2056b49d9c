package statussync_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/statussync"
	"github.com/spokewire/spokewire/test/fixture"
)

const (
	jobComplete = `status: {conditions: [{type: Complete, status: "True"}]}`
	jobFailed   = `status: {conditions: [{type: Failed, status: "True", reason: BackoffLimitExceeded}]}`
)

// withRules is a bundle of live objects, named a0, a1 and so on, that all have some condition rules.
func withRules(manifest, rules string, more ...string) statussync.Input {
	in := input(manifest, "")
	in.Objects = nil
	for i, manifest := range append([]string{manifest}, more...) {
		o := input(manifest, "").Objects[0]
		o.Meta.Name, o.Meta.Group = fmt.Sprint("a", i), o.Live.GroupVersionKind().Group
		in.Objects = append(in.Objects, o)
	}
	in.Spec.Work = fixture.Work(fixture.Rules("things."+in.Objects[0].Meta.Group, rules))
	return in
}

func cel(condition, fields string) string {
	return fmt.Sprintf("{type: CEL, condition: %s, %s}", condition, fields)
}

func TestOneRuleSetsOneCondition(t *testing.T) {
	const list = "[1, 2, 3, 4, 5, 6, 7, 8, 9, 10]"
	costly := "true"
	for range 7 {
		costly = list + ".all(x, " + costly + ")"
	}
	for fields, want := range map[string]string{
		`celExpressions: []`: `^True ConditionRuleEvaluated: Manifest is Ready$`,
		`celExpressions: ["object.status.replicas == 3", "hasConditions(object.status)"], message: fine`: `^True ConditionRuleEvaluated: fine$`,
		`celExpressions: ["false", "object.missing"]`:                                                    `^False ConditionRuleEvaluated: Manifest is not Ready$`,
		`celExpressions: ["object.missing"], message: fine`:                                              `^False ConditionRuleExpressionError: .*no such key: missing`,
		`celExpressions: ["object.kind"]`:                                                                `^False ConditionRuleExpressionError`,
		`celExpressions: ["1 +"]`:                                                                        `^False ConditionRuleExpressionError: .*Syntax error`,
		`celExpressions: ["` + costly + `"]`:                                                             `^False ConditionRuleExpressionError: .*cost`,
		`messageExpression: "object.kind + string(result)", message: fine`:                               `^True ConditionRuleEvaluated: Deploymenttrue$`,
		`messageExpression: "''", message: fine`:                                                         `^True ConditionRuleEvaluated: fine$`,
		`messageExpression: "object.missing"`:                                                            `^True ConditionRuleEvaluated: messageExpression: `,
		`messageExpression: "string(` + costly + `)"`:                                                    `^True ConditionRuleEvaluated: messageExpression: .*cost`,
	} {
		status := statussync.Build(withRules(deployment, cel("Ready", fields)+", "+cel("Other", "")))
		assert.Regexp(t, want, say(first(status), "Ready"), fields)
		assert.Regexp(t, `^True`, say(first(status), "Other"), "a rule fails alone: %s", fields)
		assert.Regexp(t, `^True`, say(status.Conditions, "Applied"))
	}
}

func TestRulesThatTheHubWouldHaveRefused(t *testing.T) {
	status := statussync.Build(withRules(deployment, `{type: Lua, condition: Ready}, `+cel("Deleted", "")))
	assert.Regexp(t, `^Unknown ConditionRuleInvalid`, say(first(status), "Ready"))
	assert.Regexp(t, `^Unknown ConditionRuleInvalid: .*only the agent sets Deleted`, say(first(status), "InvalidRule"))
	assert.Equal(t, "none", say(status.Conditions, "Deleted"))
}

func TestTheWellKnownRule(t *testing.T) {
	for manifest, want := range map[string]string{
		thing("batch/v1 Job", ""):             "False ConditionRuleEvaluated: Job is not finished",
		thing("batch/v1 Job", jobComplete):    "True ConditionRuleEvaluated: Job is finished",
		thing("batch/v1 Job", jobFailed):      "True ConditionRuleEvaluated: Job is finished",
		thing("v1 Pod", fixture.PodReady):     "False ConditionRuleEvaluated: Pod is in phase Running",
		thing("v1 Pod", fixture.PodFailed):    "True ConditionRuleEvaluated: Pod is in phase Failed",
		thing("v1 Pod", fixture.PodSucceeded): "True ConditionRuleEvaluated: Pod is in phase Succeeded",
		deployment:                            "none",
	} {
		assert.Equal(t, want, say(first(statussync.Build(withRules(manifest, `{type: WellKnownConditions, condition: Complete, message: shadowed}`))), "Complete"))
	}
}

func TestRuleConditionsAreAggregated(t *testing.T) {
	yes, no := thing("v1 Thing", "x: true"), thing("v1 Thing", "x: false")
	for condition, want := range map[string]string{"Ready": "False", "Complete": "False", "Progressing": "True", "Degraded": "True"} {
		status := statussync.Build(withRules(yes, cel(condition, `celExpressions: [object.x]`), no))
		assert.Regexp(t, "^"+want+" ConditionRulesAggregated", say(status.Conditions, condition), condition)
	}
	assert.Equal(t, "True ConditionRulesAggregated: alone", say(statussync.Build(withRules(yes, cel("Ready", "message: alone"))).Conditions, "Ready"))

	in := withRules(yes, cel("Complete", ""), yes)
	in.Objects[1].Live = nil
	assert.Regexp(t, "^Unknown", say(statussync.Build(in).Conditions, "Complete"), "one has yet to be created")

	in.Previous, in.Spec.Work = statussync.Build(in), fixture.Work("")
	assert.Equal(t, "none", say(statussync.Build(in).Conditions, "Complete"), "it goes with its rule")
}

func TestARuleMayReplaceAvailableAndHealthy(t *testing.T) {
	status := statussync.Build(withRules(deployment, cel("Available", `celExpressions: ["false"]`)+", "+cel("Healthy", "")))
	assert.Regexp(t, "^False ResourcesNotAvailable", say(status.Conditions, "Available"))
	assert.Regexp(t, "^True Current", say(status.Conditions, "Healthy"))
}

func TestRulesReadASecretOnlyWithPermission(t *testing.T) {
	in := withRules(thing("v1 Secret", "data: {key: aHVudGVyMg==}"), cel("Leak", `messageExpression: object.data.key`)+", "+cel("Probe", `celExpressions: ["object.data.key > 'a'"]`))
	assert.Regexp(t, "--allow-secret-feedback$", say(first(statussync.Build(in)), "Leak"))
	assert.Regexp(t, "^False.*--allow-secret-feedback$", say(first(statussync.Build(in)), "Probe"))
	in.AllowSecretData = true
	assert.Regexp(t, "aHVudGVyMg==$", say(first(statussync.Build(in)), "Leak"))
}

func TestACacheRunsRulesAgainForANewState(t *testing.T) {
	in := withRules(thing("v1 Thing", "x: true"), cel("Ready", `celExpressions: [object.x]`))
	in.Cache = &statussync.Cache{}
	for version, x := range []bool{true, false} {
		in.Objects[0].Live.SetResourceVersion(fmt.Sprint(version + 1))
		in.Objects[0].Live.Object["x"] = x
		assert.Equal(t, x, meta.IsStatusConditionTrue(statussync.Build(in).Conditions, "Ready"))
	}
}

// restart keeps only what an agent that is offline stores.
func restart(t *testing.T, in statussync.Input) statussync.Input {
	t.Helper()
	stored, err := json.Marshal(in.Finished.After(statussync.Build(in)))
	require.NoError(t, err)
	in.Finished, in.Now = nil, in.Now.Add(time.Hour)
	require.NoError(t, json.Unmarshal(stored, &in.Finished))
	return in
}

func TestHowAnObjectEndedOutlastsItAndARestart(t *testing.T) {
	for body, health := range map[string]string{jobComplete: "^True Current", jobFailed: "^False Failed.*BackoffLimitExceeded"} {
		in := restart(t, withRules(thing("batch/v1 Job", body), fixture.CompleteRule))
		in.Objects[0].Live = nil
		in = restart(t, restart(t, in))
		status := statussync.Build(in)
		assert.Equal(t, []workv1.ResourceIdentifier{{Group: "batch", Resource: "things", Name: "a0"}}, in.Finished.Complete())
		assert.True(t, fixture.Holds(status.Conditions, "Complete", 7))
		assert.True(t, fixture.Time.Equal(meta.FindStatusCondition(status.Conditions, "Complete").LastTransitionTime.Time), "a TTL counts from it")
		assert.Regexp(t, health, say(status.Conditions, "Healthy"))
		assert.Regexp(t, "^False", say(status.Conditions, "Available"))

		in.Objects[0].Live = fixture.Object(thing("batch/v1 Job", ""))
		assert.Empty(t, restart(t, in).Finished, "it runs again")
	}
}

// remove is a deletion that the watcher saw.
func remove(o *statussync.Object) {
	o.Live, o.Reading = nil, &statussync.Reading{Health: statussync.Health{Status: statussync.NotFound}, Last: o.Live}
}

func TestARunThatFailedDoesNotTurnHealthyWhenItIsRemoved(t *testing.T) {
	for rules, status := range map[string]string{
		cel("Complete", ""): `status: {conditions: [{type: Ready, status: "False", message: it failed}]}`,
		cel("Complete", "") + ", " + cel("Healthy", `celExpressions: ["false"], message: it failed`): "",
	} {
		for _, seenBefore := range []bool{false, true} {
			in := withRules(thing("example.com/v1 Run", status), rules)
			if seenBefore {
				in = restart(t, in)
			}
			remove(&in.Objects[0])
			assert.Regexp(t, "^False InProgress: .*it failed", say(statussync.Build(in).Conditions, "Healthy"), rules)
			in = restart(t, in)
			in.Objects[0].Reading = nil
			assert.Regexp(t, "^False InProgress: .*it failed", say(statussync.Build(restart(t, in)).Conditions, "Healthy"), rules)
		}
	}
}

func TestAnObjectThatGoesAsItFinishesIsJudgedByItsLastState(t *testing.T) {
	for body, complete := range map[string]bool{jobComplete: true, "": false} {
		in := withRules(thing("batch/v1 Job", body), fixture.CompleteRule)
		remove(&in.Objects[0])
		status := statussync.Build(in)
		assert.Equal(t, complete, meta.IsStatusConditionTrue(status.Conditions, "Complete"))
		assert.Equal(t, complete, meta.IsStatusConditionTrue(status.Conditions, "Healthy"))
	}
}

func TestAPassThatFailsEarlyForgetsNothingThatHasFinished(t *testing.T) {
	in := restart(t, withRules(thing("batch/v1 Job", jobComplete), fixture.CompleteRule))
	in.Objects = nil
	assert.Len(t, restart(t, in).Finished.Complete(), 1)
	in.Objects = input(deployment, "").Objects
	assert.Empty(t, restart(t, in).Finished, "it has left the bundle")
}
