package replay

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/printable"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/kube"
)

// identity stands for the hub in the names of a replay's records, and for the source and the cluster in them.
const identity = "spokewire-replay"

// Spoke is a scratch cluster to replay into.
type Spoke struct {
	Client *kube.Client
	// Force goes on even if an agent has records there.
	Force bool
	// Timeout bounds each wait for the cluster: for a delete, and at the end for the recorded statuses.
	Timeout time.Duration
	// Progress gets warnings.
	Progress io.Writer
}

// Run is the package's Run, and also applies each accepted spec and compares the statuses. It
// reads the whole recording before it writes to the cluster.
func (s Spoke) Run(ctx context.Context, file *io.SectionReader, options Options, out Printer) error {
	if err := s.survey(ctx, io.NewSectionReader(file, 0, file.Size()), options); err != nil {
		return err
	}
	if err := s.checkUnmanaged(ctx); err != nil {
		return err
	}
	scratch, stop, err := s.open(ctx)
	if err != nil {
		return err
	}
	defer stop()

	p := newPlayer(options, out)
	p.onHeld = func(t *tracked, spec bundle.Spec) {
		_ = out.flush() // The apply may take long. The next flush has the same error.
		scratch.take(ctx, t, spec)
	}
	err = p.play(ctx, file)
	report := p.report()
	if err == nil {
		err = scratch.compare(ctx, report.Bundles)
	}
	return p.finish(report, err)
}

// survey fails for a recording that cannot go into one cluster.
func (s Spoke) survey(ctx context.Context, r io.Reader, options Options) error {
	var clusters []string
	var hasTokens bool
	p := newPlayer(options, silent{})
	p.onHeld = func(t *tracked, spec bundle.Spec) {
		if !slices.Contains(clusters, t.cluster) {
			clusters = append(clusters, t.cluster)
		}
		hasTokens = hasTokens || slices.ContainsFunc(spec.Work.Workload.Manifests, func(m workv1.Manifest) bool {
			return strings.Contains(string(m.Raw), `"Secret"`) && (p.isRedacted || strings.Contains(string(m.Raw), "REDACTED"))
		})
	}
	if err := p.play(ctx, r); err != nil {
		return err
	} else if err := p.checkMatched(); err != nil {
		return err
	}
	const maxNamed = 5
	switch slices.Sort(clusters); {
	case len(clusters) == 0:
		return errors.New("it has no spec to apply")
	case len(clusters) > 1:
		return fmt.Errorf("it has specs for %d clusters; choose one with --cluster, such as %s", len(clusters), strings.Join(clusters[:min(len(clusters), maxNamed)], " or "))
	case hasTokens:
		s.warn("the recording's Secrets are redacted, so those on the spoke get placeholders for values")
	}
	return nil
}

func (s Spoke) warn(format string, args ...any) {
	fmt.Fprintln(s.Progress, "Warning:", printable.Line(fmt.Sprintf(format, args...)))
}

// checkUnmanaged only reads. It cannot tell whether an agent runs, so any agent's record counts.
func (s Spoke) checkUnmanaged(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	records := schema.GroupVersionResource{Group: workv1.GroupName, Version: "v1", Resource: "appliedmanifestworks"}
	list, err := s.Client.For(kube.Ref{GroupVersionResource: records}).List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("cannot use the cluster of --spoke-kubeconfig: %w", err)
	}
	ours := fmt.Sprintf("%x-", sha256.Sum256([]byte(identity)))
	var others []string
	for _, record := range list.Items {
		if !strings.HasPrefix(record.GetName(), ours) {
			_, name, _ := strings.Cut(record.GetName(), "-")
			others = append(others, cmp.Or(name, record.GetName()))
		}
	}
	if len(others) > 0 {
		found := fmt.Sprintf("an agent manages this cluster: it has %d AppliedManifestWork record(s), such as that of bundle %q", len(others), others[0])
		if !s.Force {
			return errors.New(found + "; a replay would change that agent's objects, so use a scratch cluster, or --force")
		}
		s.warn("%s", found)
	}
	if earlier := len(list.Items) - len(others); earlier > 0 {
		s.warn("%d bundle(s) of an earlier replay are on the cluster; this one starts from what they have left", earlier)
	}
	return nil
}
