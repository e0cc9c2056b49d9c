package apply

import (
	"cmp"
	"fmt"
	"strings"

	workv1 "open-cluster-management.io/api/work/v1"
)

// strategy is how an object is written. Memory holds it as "TYPE/MANAGER/FORCE".
type strategy struct {
	kind    workv1.UpdateStrategyType
	manager string
	force   bool
}

// settleStrategy also returns the ignoreFields that count.
func settleStrategy(config workv1.UpdateStrategy) (strategy, []workv1.IgnoreField, error) {
	s := strategy{kind: cmp.Or(config.Type, workv1.UpdateStrategyTypeUpdate), manager: workv1.DefaultFieldManager}
	switch s.kind {
	case workv1.UpdateStrategyTypeServerSideApply:
		if options := config.ServerSideApply; options != nil {
			s.manager, s.force = cmp.Or(options.FieldManager, s.manager), options.Force
			return s, options.IgnoreFields, nil
		}
	case workv1.UpdateStrategyTypeUpdate, workv1.UpdateStrategyTypeCreateOnly, workv1.UpdateStrategyTypeReadOnly:
	default:
		return s, nil, fmt.Errorf("strategy %q is %w", s.kind, ErrUnsupported)
	}
	return s, nil, nil
}

func (s strategy) isServerSide() bool { return s.kind == workv1.UpdateStrategyTypeServerSideApply }

func (s strategy) isReadOnly() bool { return s.kind == workv1.UpdateStrategyTypeReadOnly }

func (s strategy) forced() strategy { return strategy{s.kind, s.manager, true} }

// appliesAs reports whether the strategy is a server-side apply under this manager.
func (s strategy) appliesAs(manager string) bool { return s.isServerSide() && s.manager == manager }

func (s strategy) MarshalText() ([]byte, error) {
	return fmt.Appendf(nil, "%s/%s/%t", s.kind, s.manager, s.force), nil
}

func (s *strategy) UnmarshalText(text []byte) error {
	kind, rest, _ := strings.Cut(string(text), "/")
	manager, force := strings.CutSuffix(strings.TrimSuffix(rest, "/false"), "/true")
	*s = strategy{workv1.UpdateStrategyType(kind), manager, force}
	return nil
}
