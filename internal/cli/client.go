package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/process"
)

const (
	kubeconfigFlag = "kubeconfig"
	requestTimeout = time.Minute
)

// client calls the hub's API.
type client struct {
	rest         *rest.RESTClient
	host         string
	progress     io.Writer
	detailedExit bool
	// abort ends the command, for a cause that is met in the background.
	abort context.CancelCauseFunc
}

// kubeconfigFiles never falls back on ~/.kube/config, which may be a cluster that has ManifestWorks too.
func kubeconfigFiles(cmd *cobra.Command) *clientcmd.ClientConfigLoadingRules {
	return &clientcmd.ClientConfigLoadingRules{
		ExplicitPath: cmd.Flag(kubeconfigFlag).Value.String(),
		Precedence:   filepath.SplitList(os.Getenv(clientcmd.RecommendedConfigPathEnvVar)),
	}
}

func connect(cmd *cobra.Command) (*client, error) {
	config, err := process.LoadKubeconfig(kubeconfigFiles(cmd))
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New(`no hub given: set --kubeconfig or $KUBECONFIG to the admin.kubeconfig in the data directory of "hub serve", or to a file from "hub user add"`)
	} else if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	config.QPS = -1
	config.UserAgent = v1alpha1.CLIManager + "/" + process.Version()
	config.WarningHandler = rest.NewWarningWriter(cmd.ErrOrStderr(), rest.WarningWriterOptions{Deduplicate: true})
	restClient, err := rest.UnversionedRESTClientFor(dynamic.ConfigFor(config))
	detailedExit := cmd.Flag(detailedExitFlag).Value.String() == "true"
	return &client{rest: restClient, host: config.Host, progress: cmd.ErrOrStderr(), detailedExit: detailedExit}, err
}

func (c *client) warn(format string, args ...any) {
	printLine(c.progress, "Warning: "+format, args...)
}

// bundles starts a request for the bundles of one cluster, or of all.
func (c *client) bundles(method, cluster string) *rest.Request {
	return c.rest.Verb(method).AbsPath("/apis", workv1.GroupName, "v1").NamespaceIfScoped(cluster, cluster != "").Resource("manifestworks")
}

func (c *client) clusters(method string) *rest.Request {
	return c.own(method).Resource("clusters")
}

func (c *client) sets(method string) *rest.Request {
	return c.own(method).Resource("bundlesets")
}

// own starts a request for one of the hub's own routes.
func (c *client) own(method string, route ...string) *rest.Request {
	return c.rest.Verb(method).AbsPath(append([]string{"/apis", v1alpha1.GroupVersion.String()}, route...)...)
}

// call sends a request, with a body unless that is nil, and decodes the answer.
func call[T any](ctx context.Context, request *rest.Request, body any) (*T, error) {
	if body != nil {
		data, err := json.Marshal(body)
		if err != nil {
			return nil, err
		}
		request.SetHeader("Content-Type", "application/json").Body(data)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return callPatiently[T](ctx, request)
}

// callPatiently has no timeout, for work that grows with the log.
func callPatiently[T any](ctx context.Context, request *rest.Request) (*T, error) {
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	data, _ := result.Raw()
	answer := new(T)
	return answer, json.Unmarshal(data, answer)
}

// eachLine decodes a stream of JSON until it fails, or take reports false.
func eachLine[T any](ctx context.Context, request *rest.Request, take func(T) bool) error {
	stream, err := request.Stream(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()
	for decoder := json.NewDecoder(stream); ; {
		var line T
		if err := decoder.Decode(&line); err != nil || !take(line) {
			return err
		}
	}
}

// params are those of a query. An empty one is left out.
type params map[string]string

func (p params) on(request *rest.Request) *rest.Request {
	for name, value := range p {
		if value != "" {
			request.Param(name, value)
		}
	}
	return request
}
