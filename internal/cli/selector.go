package cli

import (
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

var selectorOperators = map[selection.Operator]metav1.LabelSelectorOperator{
	selection.Equals: metav1.LabelSelectorOpIn, selection.DoubleEquals: metav1.LabelSelectorOpIn, selection.In: metav1.LabelSelectorOpIn,
	selection.NotEquals: metav1.LabelSelectorOpNotIn, selection.NotIn: metav1.LabelSelectorOpNotIn,
	selection.Exists: metav1.LabelSelectorOpExists, selection.DoesNotExist: metav1.LabelSelectorOpDoesNotExist,
}

// parseSelector reads kubectl's syntax. metav1.ParseToLabelSelector knows no "!=", and drops one of two values for a key.
func parseSelector(text string) (*metav1.LabelSelector, error) {
	requirements, err := labels.ParseToRequirements(text)
	if err != nil {
		return nil, fmt.Errorf("%w; write it as in region=north,tier!=test", err)
	} else if len(requirements) == 0 {
		return nil, errors.New("the selector is empty; is a variable not set?")
	}
	selector := &metav1.LabelSelector{}
	for _, r := range requirements {
		operator, values := selectorOperators[r.Operator()], r.Values().List()
		_, isTaken := selector.MatchLabels[r.Key()]
		switch {
		case operator == "":
			return nil, fmt.Errorf("%s: a set cannot compare numbers; list the values, as in \"%s in (1,2)\"", r.String(), r.Key())
		case len(values) == 1 && values[0] == "": // With "!=" that is nearly every cluster.
			return nil, fmt.Errorf("%s has no value; is a variable not set?", r.Key())
		case operator == metav1.LabelSelectorOpIn && len(values) == 1 && !isTaken:
			metav1.AddLabelToSelector(selector, r.Key(), values[0])
		default:
			selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{Key: r.Key(), Operator: operator, Values: values})
		}
	}
	return selector, nil
}

// selectorFlag is the value of --selector where it makes a set.
type selectorFlag struct{ selector **metav1.LabelSelector }

func (f selectorFlag) String() string { return "" }
func (f selectorFlag) Type() string   { return "selector" }

func (f selectorFlag) Set(text string) (err error) {
	if *f.selector != nil {
		return errors.New("give it once, with commas between its parts")
	} else if strings.TrimSpace(text) == "" {
		return errors.New("it is empty; for every cluster, give --all-clusters")
	}
	*f.selector, err = parseSelector(text)
	return err
}
