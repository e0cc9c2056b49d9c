package bundle

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/expression"
)

// These bound the time that a bundle's CEL takes to compile. An expression that is repeated counts once.
const (
	maxExpressions     = 1000
	maxExpressionBytes = 256 << 10
)

// reservedConditions say what the agent did, and the hub acts on some of them.
var reservedConditions = []string{
	workv1.WorkApplied, workv1.WorkDeleting, ConditionDeleted, ConditionContested, ConditionTree, ConditionHeldBack, ConditionFeedbackSynced,
}

// CheckRuleCondition says why no rule may set a type of condition.
func CheckRuleCondition(conditionType string) error {
	if slices.Contains(reservedConditions, conditionType) {
		return fmt.Errorf("only the agent sets %s; choose another name", conditionType)
	}
	if faults := validation.IsQualifiedName(conditionType); len(faults) > 0 {
		return fmt.Errorf(`must be a name such as "Ready" or "example.com/Ready": %s`, strings.TrimPrefix(faults[0], "name part "))
	}
	return nil
}

func validateConditionRules(configs []workv1.ManifestConfigOption) (errs field.ErrorList) {
	// Each expression is compiled for the first place that has it.
	conditions, messages := &expressions{}, &expressions{}
	for i, config := range configs {
		named := map[string]bool{}
		for j, rule := range config.ConditionRules {
			path := configsPath.Index(i).Child("conditionRules").Index(j)
			if err := CheckRuleCondition(rule.Condition); err != nil && (rule.Condition != "" || rule.Type != workv1.WellKnownConditionsType) {
				errs = append(errs, field.Invalid(path.Child("condition"), rule.Condition, err.Error()))
			} else if named[rule.Condition] {
				errs = append(errs, field.Duplicate(path.Child("condition"), rule.Condition))
			}
			named[rule.Condition] = true
			for k, text := range rule.CelExpressions {
				conditions.add(text, path.Child("celExpressions").Index(k))
			}
			if rule.MessageExpression != "" {
				messages.add(rule.MessageExpression, path.Child("messageExpression"))
			}
		}
	}
	if count, size := len(conditions.texts)+len(messages.texts), conditions.bytes+messages.bytes; count > maxExpressions || size > maxExpressionBytes {
		return append(errs, invalid(configsPath, fmt.Sprintf("the bundle has %d different CEL expressions of %d bytes together, and the limits are %d and %d",
			count, size, maxExpressions, maxExpressionBytes)))
	}
	return slices.Concat(errs, conditions.validate(expression.CompileCondition), messages.validate(expression.CompileMessage))
}

type expressions struct {
	texts []string
	paths map[string]*field.Path
	bytes int
}

func (e *expressions) add(text string, path *field.Path) {
	if e.paths == nil {
		e.paths = map[string]*field.Path{}
	}
	if e.paths[text] == nil {
		e.texts, e.paths[text], e.bytes = append(e.texts, text), path, e.bytes+len(text)
	}
}

func (e *expressions) validate(compile func(string) (*expression.Program, error)) (errs field.ErrorList) {
	for _, text := range e.texts {
		if _, err := compile(text); err != nil {
			errs = append(errs, invalid(e.paths[text], err.Error()))
		}
	}
	return errs
}
