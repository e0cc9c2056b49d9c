package standing

import (
	"fmt"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
)

// IsCurrent reports whether a set's counts and stages are of its spec.
func IsCurrent(set *v1alpha1.BundleSet) bool { return set.Status.ObservedGeneration >= set.Generation }

// Share is the number of a set's clusters in one state.
type Share struct {
	State v1alpha1.MemberState
	Count int
}

// Shares returns the states that clusters are in, in the order of a progress bar.
func Shares(c v1alpha1.MemberCounts) (shares []Share) {
	for _, s := range []Share{
		{v1alpha1.MemberHealthy, c.Healthy}, {v1alpha1.MemberUpdating, c.Updating}, {v1alpha1.MemberFailed, c.Failed},
		{v1alpha1.MemberBlocked, c.Blocked}, {v1alpha1.MemberOffline, c.Offline}, {v1alpha1.MemberPending, c.Pending},
	} {
		if s.Count > 0 {
			shares = append(shares, s)
		}
	}
	return shares
}

// Tally returns words such as "3 of 5 clusters healthy, 1 updating, 1 offline".
func Tally(c v1alpha1.MemberCounts) string {
	words := fmt.Sprintf("%s of %s healthy", Count(c.Healthy), Plural(c.Total, "cluster"))
	for _, s := range Shares(c) {
		if s.State != v1alpha1.MemberHealthy {
			words += fmt.Sprintf(", %s %s", Count(s.Count), strings.ToLower(string(s.State)))
		}
	}
	return words
}

// Count groups thousands.
func Count(n int) string {
	digits := strconv.Itoa(n)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// Plural returns a count with its noun.
func Plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Count(n) + " " + noun
}

// Selection returns a set's selector as kubectl spells it.
func Selection(selector *metav1.LabelSelector) string {
	if text := metav1.FormatLabelSelector(selector); text != "<none>" {
		return text
	}
	return "(all)"
}
