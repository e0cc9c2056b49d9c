package statussync

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/expression"
	"github.com/spokewire/spokewire/pkg/bundle"
)

const (
	reasonNotEvaluated = "ConditionRuleNotEvaluated"
	// conditionInvalidRule stands in for a condition that no rule may set.
	conditionInvalidRule = "InvalidRule"
)

// applies is false for a well-known condition that the kind does not have.
func applies(rule workv1.ConditionRule, m workv1.ManifestResourceMeta) bool {
	kind := schema.GroupKind{Group: m.Group, Kind: m.Kind}
	return rule.Type != workv1.WellKnownConditionsType || (rule.Condition == workv1.ManifestComplete && (kind == jobKind || kind == podKind))
}

// ruleConditions returns one condition for each rule that applies, whether or not there is an object to run it on.
func (b *builder) ruleConditions(o Object, conditionRules []workv1.ConditionRule) (conditions []metav1.Condition) {
	if len(conditionRules) == 0 {
		return nil
	}
	if o.Live != nil && !o.HideContent {
		return b.evaluateOnce(o.Meta, o.Live, conditionRules)
	}
	why := manifestAvailable(o).Message
	if o.HideContent {
		why = messageHidden
	}
	for _, rule := range conditionRules {
		// Without an object, the built-in Available and Healthy say more than a rule of that name.
		if !applies(rule, o.Meta) || bundle.CheckRuleCondition(rule.Condition) != nil || rule.Condition == workv1.ManifestAvailable || rule.Condition == bundle.ConditionHealthy {
			continue
		}
		c := condition(rule.Condition, metav1.ConditionUnknown, reasonNotEvaluated, why)
		if rule.Condition == workv1.ManifestComplete && !o.HideContent {
			c = b.lastingComplete(o, conditionRules, c)
		}
		conditions = put(conditions, c)
	}
	return conditions
}

func (b *builder) evaluateOnce(m workv1.ManifestResourceMeta, live *unstructured.Unstructured, conditionRules []workv1.ConditionRule) []metav1.Condition {
	known, version := b.Cache.evaluated[m], live.GetResourceVersion()
	if known.version != version || version == "" {
		if b.Cache.evaluated == nil {
			b.Cache.evaluated = map[workv1.ManifestResourceMeta]evaluated{}
		}
		known = evaluated{version, b.evaluateRules(m, live, conditionRules)}
		b.Cache.evaluated[m] = known
	}
	return slices.Clone(known.conditions)
}

func (b *builder) evaluateRules(m workv1.ManifestResourceMeta, live *unstructured.Unstructured, conditionRules []workv1.ConditionRule) (conditions []metav1.Condition) {
	visible, hidesData := b.visible(live)
	run := &expression.Evaluation{Object: visible.Object}
	for _, rule := range conditionRules {
		if !applies(rule, m) {
			continue
		}
		c := b.evaluateRule(run, rule, visible)
		if hidesData && strings.HasSuffix(c.Message, "no such key: data") {
			c.Message = messageSecretData
		}
		conditions = put(conditions, c)
	}
	return conditions
}

func (b *builder) evaluateRule(run *expression.Evaluation, rule workv1.ConditionRule, live *unstructured.Unstructured) metav1.Condition {
	if err := bundle.CheckRuleCondition(rule.Condition); err != nil {
		return condition(conditionInvalidRule, metav1.ConditionUnknown, workv1.ConditionRuleInvalid, fmt.Sprintf("condition %.64q: %s", rule.Condition, err))
	}
	var holds bool
	var err error
	message := rule.Message
	switch rule.Type {
	case workv1.WellKnownConditionsType:
		holds, message = isComplete(live)
	case workv1.CelConditionExpressionsType:
		if holds, err = b.allHold(run, rule.CelExpressions); err != nil {
			return condition(rule.Condition, metav1.ConditionFalse, workv1.ConditionRuleExpressionError, err.Error())
		}
	default:
		return condition(rule.Condition, metav1.ConditionUnknown, workv1.ConditionRuleInvalid, fmt.Sprintf("the rule's type is %.64q, not CEL or WellKnownConditions", rule.Type))
	}

	status, fallback := metav1.ConditionTrue, "Manifest is "
	if !holds {
		status, fallback = metav1.ConditionFalse, "Manifest is not "
	}
	return condition(rule.Condition, status, workv1.ConditionRuleEvaluated, cmp.Or(b.message(run, rule.MessageExpression, holds), message, fallback+rule.Condition))
}

func isComplete(live *unstructured.Unstructured) (_ bool, message string) {
	switch s := statusOf(live); {
	case kindOf(live) == podKind:
		return s.Phase == phaseSucceeded || s.Phase == phaseFailed, "Pod is in phase " + s.Phase
	case s.has("Complete", "True") || s.has("Failed", "True"):
		return true, "Job is finished"
	}
	return false, "Job is not finished"
}

func (b *builder) allHold(run *expression.Evaluation, texts []string) (bool, error) {
	for _, text := range texts {
		program, err := b.Cache.conditions.get(text, expression.CompileCondition)
		if err != nil {
			return false, err
		}
		if holds, err := run.Holds(program); !holds {
			return false, err
		}
	}
	return true, nil
}

// message returns the error in place of the message, since a broken one changes nothing else.
func (b *builder) message(run *expression.Evaluation, text string, result bool) (message string) {
	if text == "" {
		return ""
	}
	program, err := b.Cache.messages.get(text, expression.CompileMessage)
	if err == nil {
		message, err = run.Message(program, result)
	}
	if err != nil {
		return "messageExpression: " + err.Error()
	}
	return message
}

// put replaces the condition of the same type, or appends.
func put(conditions []metav1.Condition, c metav1.Condition) []metav1.Condition {
	if same := meta.FindStatusCondition(conditions, c.Type); same != nil {
		*same = c
		return conditions
	}
	return append(conditions, c)
}
