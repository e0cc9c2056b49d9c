package apply

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/kube"
)

const recordsPerPage = 250

// Recorded returns the version of each bundle that was last applied under a cluster name, as
// the records on the cluster have it. A caller that has lost its specs must apply none older.
// Records that only a stock agent has written name no bundle, and are left out.
func (e *Engine) Recorded(ctx context.Context, cluster string) (headers []bundle.Header, _ error) {
	options := metav1.ListOptions{Limit: recordsPerPage}
	for {
		pageCtx, cancel := context.WithTimeout(ctx, objectTimeout)
		page, err := e.client.For(kube.Ref{GroupVersionResource: recordResource}).List(pageCtx, options)
		if cancel(); err != nil {
			return nil, fmt.Errorf("list AppliedManifestWorks: %w", err)
		}
		for _, r := range page.Items {
			name, ours := strings.CutPrefix(r.GetName(), e.hubHash+"-")
			if h, ok := recordedHeader(cluster, name, r.GetAnnotations()); ours && ok {
				headers = append(headers, h)
			}
		}
		if options.Continue = page.GetContinue(); options.Continue == "" {
			return headers, nil
		}
	}
}

// recordedHeader reports false for the record of another agent that shares the cluster and the broker.
func recordedHeader(cluster, name string, annotations map[string]string) (bundle.Header, bool) {
	version, err := strconv.ParseUint(annotations[versionAnnotation], 10, 31)
	h := bundle.Header{Source: annotations[sourceAnnotation], Cluster: cluster, ID: annotations[idAnnotation], Version: int32(version), Name: name}
	if digest := annotations[bundle.DigestAnnotation]; digest != "" {
		h.Annotations = map[string]string{bundle.DigestAnnotation: digest}
	}
	// An older record does not name the cluster, but its ID may be derived from that.
	ours := annotations[clusterAnnotation] == cluster || h.ID == bundle.ResourceID(h.Source, cluster, name)
	return h, err == nil && ours && h.Source != "" && h.ID != ""
}
