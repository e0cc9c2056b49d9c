package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/retry"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/process"
)

func clusterCommand() *cobra.Command {
	return group("cluster", "Add, list, revoke and delete clusters", "  hub cluster add edge1 --out edge1",
		clusterAddCommand(), clusterListCommand(), clusterRevokeCommand(), clusterReadmitCommand(), clusterDeleteCommand())
}

var registrations = map[result]string{created: "added", updated: "relabelled", unchanged: "exists already"}

func clusterAddCommand() *cobra.Command {
	var wantLabels map[string]string
	values := v1alpha1.Values{}
	var enrol enrolOptions
	var output outputFormat
	cmd := &cobra.Command{
		Use:   "add NAME [--label k=v] [--value k=v] [--out DIR | --manifests]",
		Short: "Register a cluster, and write what its agent needs",
		Long: `Register a cluster. With --out, also write DIR/mqtt.yaml and the credentials that it
names. The private keys are made here and never reach the hub, which from then on hears
only an agent that signs with them. --manifests prints the same within a whole agent for
Kubernetes. For a cluster that exists, this adds the labels and the values, keeps its
others, and issues further credentials. An agent without keys is cut off by that,
unless you give --no-keys.`,
		Example: `  hub cluster add edge1 --label region=north --value domain=oslo.example.com --out edge1
  hub cluster add edge2 --manifests --image IMAGE | kubectl apply -f -`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: firstArgument(completeClusters),
		RunE: withClient(func(cmd *cobra.Command, c *client, args []string) error {
			name := args[0]
			err := enrol.check(output)
			if err != nil {
				return err
			}
			added := clusterOutcome{Cluster: name}
			if added.Result, err = c.register(cmd.Context(), name, wantLabels, values, enrol.isWanted() && !enrol.noKeys); err != nil {
				return err
			}
			done := registrations[added.Result]
			if added.Result == updated && len(values) > 0 {
				done = string(updated)
			}
			if enrol.manifests {
				printLine(c.progress, "cluster %s %s", name, done)
				return c.printManifests(cmd, name, enrol)
			}
			output.say(cmd.OutOrStdout(), "cluster %s %s", name, done)
			if !enrol.isWanted() {
				printLine(c.progress, `For its agent's credentials, run "hub token create --cluster %s" or "hub cluster add %[1]s --out DIR".`, name)
				if added.Result == created {
					printLine(c.progress, "Until then it has no keys, and the Secrets in its bundles pass the broker unencrypted.")
				}
			} else {
				added.Config, err = c.enrol(cmd, output, name, enrol)
			}
			return errors.Join(err, output.print(cmd.OutOrStdout(), added))
		}),
	}
	cmd.Flags().StringToStringVar(&wantLabels, "label", nil, "a label, as `key=value`; may be repeated")
	cmd.Flags().Func("value", "a text for the placeholders of sets, as `key=value`; may be repeated", func(pair string) (err error) {
		key, value, isPair := strings.Cut(pair, "=")
		if !isPair || !utf8.ValidString(pair) {
			return errors.New("give key=value, in UTF-8")
		}
		values[key], err = json.Marshal(value)
		return err
	})
	process.IgnoreEnvironment(cmd.Flags(), "value")
	enrol.register(cmd.Flags())
	output.register(cmd.Flags())
	return cmd
}

// register creates a cluster or adds labels and values to it, and says which it did. With
// awaitKeys, no set can send a new cluster its Secrets before there is a key to seal them to.
func (c *client) register(ctx context.Context, name string, wantLabels map[string]string, values v1alpha1.Values, awaitKeys bool) (did result, err error) {
	cluster := &v1alpha1.Cluster{Spec: v1alpha1.ClusterSpec{Values: values}}
	cluster.Name, cluster.Labels = name, wantLabels
	if _, err := call[v1alpha1.Cluster](ctx, c.clusters(http.MethodPost).Param(v1alpha1.AwaitKeysParameter, strconv.FormatBool(awaitKeys)), cluster); !apierrors.IsAlreadyExists(err) {
		return created, err
	}
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		before, err := c.getCluster(ctx, name)
		if err != nil {
			return err
		}
		want := *before
		want.Labels, want.Spec.Values = labels.Merge(before.Labels, wantLabels), v1alpha1.Values{}
		maps.Copy(want.Spec.Values, before.Spec.Values)
		maps.Copy(want.Spec.Values, values)
		if did = resultOf(before, &want); did == unchanged {
			return nil
		}
		after, err := call[v1alpha1.Cluster](ctx, c.clusters(http.MethodPut).Name(name), &want)
		if err == nil {
			did = resultOf(before, after)
		}
		return err
	})
	return did, err
}

func (c *client) getCluster(ctx context.Context, name string) (*v1alpha1.Cluster, error) {
	cluster, err := call[v1alpha1.Cluster](ctx, c.clusters(http.MethodGet).Name(name), nil)
	if apierrors.IsNotFound(err) {
		return nil, clusterNotFound(name)
	}
	return cluster, err
}

func clusterNotFound(name string) error {
	return fmt.Errorf(`cluster %q not found; "hub cluster list" lists them`, name)
}
