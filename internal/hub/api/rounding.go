package api

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
)

// longNumber finds, in compact JSON, the integers that a float64 may not hold.
var longNumber = regexp.MustCompile(`[:,\[](-?\d{16,})`)

func longNumbers(into sets.Set[string], data []byte) {
	for _, match := range longNumber.FindAllSubmatch(data, -1) {
		into.Insert(string(match[1]))
	}
}

func longNumbersOf(o object) sets.Set[string] {
	numbers := sets.New[string]()
	for _, m := range *manifestsOf(o) {
		longNumbers(numbers, m.Raw)
	}
	return numbers
}

// refuseRounding catches kubectl's own merge patches, which it works out in float64. The exact
// numbers are in the annotation of a client-side apply, and for an edit in the stored object.
func refuseRounding(manager string, live, want object) error {
	meant := sets.New[string]()
	switch manager {
	case "kubectl-client-side-apply":
		longNumbers(meant, []byte(want.GetAnnotations()[corev1.LastAppliedConfigAnnotation]))
	case "kubectl-edit":
		meant = longNumbersOf(live)
	}
	if len(meant) == 0 {
		return nil
	}
	sent := longNumbersOf(want)
	for _, exact := range sets.List(meant.Difference(sent)) {
		number, _ := strconv.ParseFloat(exact, 64)
		if rounded, err := json.Marshal(number); err == nil && sent.Has(string(rounded)) {
			return apierrors.NewBadRequest(fmt.Sprintf(`kubectl has rounded %s to %s; use "kubectl apply --server-side" or "hub apply", which keep every digit`, exact, rounded))
		}
	}
	return nil
}
