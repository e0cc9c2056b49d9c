package codec

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"
)

// checkTime refuses a time that parses in its own zone, but could not be read again once written in UTC.
func checkTime(name string, at time.Time) error {
	if year := at.UTC().Year(); year < 0 || year > 9999 {
		return fmt.Errorf("%s is in the year %d", name, year)
	}
	return nil
}

// checkConditionTimes also keeps such a status from failing the commit that a hub shares with others.
func checkConditionTimes(status workv1.ManifestWorkStatus) error {
	lists := [][]metav1.Condition{status.Conditions}
	for _, manifest := range status.ResourceStatus.Manifests {
		lists = append(lists, manifest.Conditions)
	}
	for _, conditions := range lists {
		for _, condition := range conditions {
			if err := checkTime("a condition's lastTransitionTime", condition.LastTransitionTime.Time); err != nil {
				return err
			}
		}
	}
	return nil
}
