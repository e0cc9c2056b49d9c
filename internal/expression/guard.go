package expression

import (
	"strconv"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/functions"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
)

// effort is for the functions whose result, or work, can dwarf their input. It is in bytes. A call
// is charged only when it returns, which for these may be never.
var effort = map[string]func(args []ref.Val) uint64{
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
		return weigh(args[0], true) + listLength(args[0])*textBytes(args[len(args)-1])
	},
	"format":  func(args []ref.Val) uint64 { return weigh(args[1], true) },
	"indexOf": searchEffort, "lastIndexOf": searchEffort,
	"quantity": quantityEffort, "isQuantity": quantityEffort,
}

func searchEffort(args []ref.Val) uint64 {
	return textBytes(args[0]) * textBytes(args[1]) / bytesPerUnit
}

// quantityEffort grows with the square of the digits, those that an exponent stands for included.
func quantityEffort(args []ref.Val) uint64 {
	text, _ := args[0].(types.String)
	digits := uint64(len(text))
	if i := strings.LastIndexAny(string(text), "eE"); i >= 0 {
		exponent, _ := strconv.ParseUint(strings.TrimLeft(string(text[i+1:]), "+-"), 10, 30) // It gives the most for one that is too large.
		digits += exponent
	}
	return digits * digits
}

// guardCalls puts a check in front of each overload of those functions.
func guardCalls(env *cel.Env) (*cel.Env, error) {
	var options []cel.EnvOption
	for name, size := range effort {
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
			declare := cel.Overload
			if overload.IsMemberFunction() {
				declare = cel.MemberOverload
			}
			options = append(options, cel.Function(name, declare(overload.ID(), overload.ArgTypes(), overload.ResultType(),
				cel.FunctionBinding(func(args ...ref.Val) ref.Val {
					switch {
					case size(args) > maxBytes:
						return types.NewErr("this call of %s would cost more than %d", name, expressionCost)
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
