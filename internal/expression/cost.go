package expression

import (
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
		cost += weigh(args[1], false) / bytesPerUnit
	case "optional.of", "optional.ofNonZeroValue": // As with a list, its value can be bound and nested again.
		cost += weigh(args[0], false) / bytesPerUnit
	case operators.In, operators.Equals, operators.NotEquals:
		if _, isLookup := args[1].(traits.Mapper); function != operators.In || !isLookup {
			cost += weigh(args[1], true) / bytesPerUnit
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

// weigh estimates a value's bytes as text, or those of its structure alone. It stops soon after maxBytes.
func weigh(value ref.Val, withText bool) (bytes uint64) {
	var add func(ref.Val)
	add = func(value ref.Val) {
		if withText {
			bytes += textBytes(value)
		}
		if optional, ok := value.(*types.Optional); ok && optional.HasValue() {
			add(optional.GetValue())
		}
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
