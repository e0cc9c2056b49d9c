// Package expression compiles and runs the CEL of condition rules, within cost limits.
package expression

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"weak"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/ext"
	"github.com/google/cel-go/interpreter"
	"k8s.io/apiserver/pkg/cel/library"
)

// Program is a compiled CEL expression of a condition rule. It is safe for concurrent use.
type Program struct{ program cel.Program }

// CompileCondition compiles an expression over `object` that gives a boolean.
func CompileCondition(text string) (*Program, error) { return compileShared(source{text, false}) }

// CompileMessage compiles an expression over `object` and the boolean `result` that gives a string.
func CompileMessage(text string) (*Program, error) { return compileShared(source{text, true}) }

type source struct {
	text      string
	isMessage bool
}

// inUse lets the many bundles that have one expression share its program, for as long as any holds it.
var inUse sync.Map // source -> weak.Pointer[Program]

func compileShared(s source) (*Program, error) {
	if held, ok := inUse.Load(s); ok {
		if e := held.(weak.Pointer[Program]).Value(); e != nil {
			return e, nil
		}
	}
	e, err := compile(s)
	if err == nil {
		held := weak.Make(e)
		inUse.Store(s, held)
		runtime.AddCleanup(e, func(s source) { inUse.CompareAndDelete(s, held) }, s)
	}
	return e, err
}

// The environments are OCM's. They are made on first use, since most agents need none.
var (
	conditionEnv = sync.OnceValues(func() (*cel.Env, error) {
		env, err := cel.NewEnv(cel.Variable("object", cel.DynType), cel.OptionalTypes(), ext.Strings(),
			library.Lists(), library.Regex(), library.URLs(), library.Quantity(), library.IP(), library.CIDR(), library.Format(), library.SemverLib(),
			cel.Function("hasConditions", cel.Overload("has_conditions", []*cel.Type{cel.DynType}, cel.BoolType, cel.UnaryBinding(hasConditions))),
			cel.ASTValidators(cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals(), cel.ValidateRegexLiterals()))
		if err != nil {
			return nil, err
		}
		return guardCalls(env)
	})
	messageEnv = sync.OnceValues(func() (*cel.Env, error) {
		env, err := conditionEnv()
		if err != nil {
			return nil, err
		}
		return env.Extend(cel.Variable("result", cel.BoolType))
	})
)

func hasConditions(status ref.Val) ref.Val {
	if fields, ok := status.(traits.Mapper); ok {
		conditions, _ := fields.Find(types.String("conditions"))
		if list, ok := conditions.(traits.Lister); ok {
			return types.Bool(list.Size() != types.IntZero)
		}
	}
	return types.False
}

func compile(s source) (*Program, error) {
	environment, want := conditionEnv, cel.BoolType
	if s.isMessage {
		environment, want = messageEnv, cel.StringType
	}
	env, err := environment()
	if err != nil {
		return nil, err
	}
	ast, issues := env.Compile(s.text)
	if issues.Err() != nil {
		first := issues.Errors()[0] // The library's own text draws the place over several lines.
		return nil, fmt.Errorf("not valid CEL at line %d, column %d: %s",
			max(first.Location.Line(), 1), max(first.Location.Column(), 0)+1, strings.TrimSuffix(first.Message, " (in container '')"))
	}
	if !ast.OutputType().IsAssignableType(want) {
		return nil, fmt.Errorf("the expression gives %s, not %s", ast.OutputType(), want)
	}
	program, err := env.Program(ast, cel.CostLimit(expressionCost), cel.CostTracking(&prices{}))
	if err != nil {
		return nil, fmt.Errorf("not valid CEL: %w", err)
	}
	return &Program{program}, nil
}

// Evaluation runs the expressions for one object, which share a cost budget.
type Evaluation struct {
	Object map[string]any
	spent  uint64
}

// Holds runs a condition.
func (v *Evaluation) Holds(e *Program) (bool, error) {
	return run[bool](v, e, map[string]any{"object": v.Object})
}

// Message runs a message expression.
func (v *Evaluation) Message(e *Program, result bool) (string, error) {
	return run[string](v, e, map[string]any{"object": v.Object, "result": result})
}

var errBudget = fmt.Errorf("the rules of this manifest cost more than %d together", objectCost)

func run[T bool | string](v *Evaluation, e *Program, variables map[string]any) (none T, _ error) {
	if v.spent > objectCost {
		return none, errBudget
	}
	value, details, err := e.program.Eval(variables)
	if cancelled, ok := errors.AsType[interpreter.EvalCancelledError](err); ok && cancelled.Cause == interpreter.CostLimitExceeded {
		v.spent += expressionCost
		return none, fmt.Errorf("the expression costs more than %d", expressionCost)
	}
	if cost := details.ActualCost(); cost != nil {
		v.spent += *cost
	}
	switch {
	case err != nil:
		return none, err
	case v.spent > objectCost:
		return none, errBudget
	}
	result, ok := value.Value().(T)
	if !ok {
		return none, fmt.Errorf("the expression gives %s, not %T", value.Type().TypeName(), none)
	}
	return result, nil
}
