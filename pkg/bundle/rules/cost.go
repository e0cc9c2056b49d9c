package rules

import (
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/functions"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"k8s.io/apiserver/pkg/cel/library"
)

// The limits are those of Kubernetes and OCM, in CEL's units: about one for each step.
const (
	expressionCost = 1_000_000
	objectCost     = 10_000_000
	bytesPerUnit   = 10
)

// prices adds to those of Kubernetes. An object's fields have no static type, so CEL
// picks most overloads at run time, and would then charge 1 whatever the input's size.
type prices struct{ library.CostEstimator }

func (p *prices) CallCost(function, overload string, args []ref.Val, result ref.Val) *uint64 {
	if cost := p.CostEstimator.CallCost(function, overload, args, result); cost != nil {
		return new(*cost + textBytes(result)/bytesPerUnit)
	}
	cost := 1 + textBytes(result)/bytesPerUnit
	for _, arg := range args {
		cost += textBytes(arg) / bytesPerUnit
	}
	switch function {
	case operators.Add: // The left list is not charged, since macros build their results by adding to it.
		cost += listLength(args[1])
	case operators.In, operators.Equals, operators.NotEquals:
		if _, isLookup := args[1].(traits.Mapper); function != operators.In || !isLookup {
			cost += weigh(args[1]) / bytesPerUnit
		}
	case overloads.Matches:
		cost *= 1 + textBytes(args[1])/4
	}
	return &cost
}

func textBytes(value ref.Val) uint64 {
	switch text := value.(type) {
	case types.String:
		return uint64(len(text))
	case types.Bytes:
		return uint64(len(text))
	}
	return 0
}

func listLength(value ref.Val) uint64 {
	if list, ok := value.(traits.Lister); ok {
		if length, ok := list.Size().(types.Int); ok && length > 0 {
			return uint64(length)
		}
	}
	return 0
}

// maxBytes is as much as one expression can pay for.
const maxBytes = expressionCost * bytesPerUnit

// weigh estimates a value's bytes as text, and stops soon after maxBytes.
func weigh(value ref.Val) (bytes uint64) {
	var add func(ref.Val)
	add = func(value ref.Val) {
		bytes += textBytes(value)
		if items, ok := value.(traits.Iterable); ok {
			for it := items.Iterator(); bytes <= maxBytes && it.HasNext() == types.True; bytes += bytesPerUnit {
				item := it.Next()
				if add(item); value.Type() == types.MapType {
					add(value.(traits.Mapper).Get(item))
				}
			}
		}
	}
	add(value)
	return bytes
}

// resultBytes is for the functions whose result can dwarf their input. A call is charged
// only when it returns, which for these may be after the memory has run out.
var resultBytes = map[string]func(args []ref.Val) uint64{
	"replace": func(args []ref.Val) uint64 {
		text, _ := args[0].(types.String)
		old, _ := args[1].(types.String)
		count := strings.Count(string(text), string(old))
		if most, ok := args[len(args)-1].(types.Int); ok && most >= 0 {
			count = min(count, int(most))
		}
		return uint64(max(count, 0)) * textBytes(args[2])
	},
	"join": func(args []ref.Val) uint64 {
		return weigh(args[0]) + listLength(args[0])*textBytes(args[len(args)-1])
	},
	"format": func(args []ref.Val) uint64 { return weigh(args[1]) },
}

// limitGrowth puts a check in front of each overload of those functions.
func limitGrowth(env *cel.Env) (*cel.Env, error) {
	var options []cel.EnvOption
	for name, size := range resultBytes {
		declared := env.Functions()[name]
		bindings, err := declared.Bindings()
		if err != nil {
			return nil, err
		}
		byID := map[string]*functions.Overload{}
		for _, binding := range bindings {
			byID[binding.Operator] = binding
		}
		for _, overload := range declared.OverloadDecls() {
			original := byID[overload.ID()]
			options = append(options, cel.Function(name, cel.MemberOverload(overload.ID(), overload.ArgTypes(), overload.ResultType(),
				cel.FunctionBinding(func(args ...ref.Val) ref.Val {
					switch {
					case size(args) > maxBytes:
						return types.NewErr("the result of %s would cost more than %d", name, expressionCost)
					case original.Function != nil:
						return original.Function(args...)
					case original.Binary != nil:
						return original.Binary(args[0], args[1])
					}
					return original.Unary(args[0])
				}))))
		}
	}
	return env.Extend(options...)
}
