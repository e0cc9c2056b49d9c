package testenv

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/spokewire/spokewire/internal/pki"
)

const (
	adminUser      = "admin"
	controllerUser = "controllers"
	superusers     = "system:masters"
)

// Options says what a control plane has beside etcd and kube-apiserver.
type Options struct {
	// Controllers collect garbage, finish deleting Namespaces and make Pods. There is never a kubelet.
	Controllers bool
}

// ControlPlane is a running cluster without nodes.
type ControlPlane struct {
	// Admin may do anything, and is left out of the audit log.
	Admin User

	dir       string
	server    string
	authority *pki.Authority
	processes []*Process
}

// User is a client of the control plane. It may do anything, but after [Sandbox.Limit].
type User struct {
	Name       string
	Kubeconfig string
	Config     *rest.Config
}

// StartControlPlane returns once the API server is ready. Call Stop.
func StartControlPlane(ctx context.Context, options Options) (_ *ControlPlane, err error) {
	c := &ControlPlane{}
	if c.dir, err = os.MkdirTemp("", "spokewire-cluster-"); err != nil {
		return nil, err
	}
	if err := c.start(ctx, options); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

func (c *ControlPlane) start(ctx context.Context, options Options) (err error) {
	address, storage, peer := FreeAddress(), "http://"+FreeAddress(), "http://"+FreeAddress()
	c.server = "https://" + address
	if c.authority, err = newAuthority(c.dir); err != nil {
		return err
	}
	if c.Admin, err = c.NewUser(adminUser); err != nil {
		return err
	}
	client, err := rest.HTTPClientFor(c.Admin.Config)
	if err != nil {
		return err
	}
	if err := os.WriteFile(c.file(auditPolicyFile), []byte(auditPolicy), 0o600); err != nil {
		return err
	}
	answers := func(url string) func(context.Context) error {
		return func(ctx context.Context) error {
			_, err := Get(ctx, client, url)
			return err
		}
	}

	err = c.run(ctx, etcd, answers(storage+"/health"), "--data-dir", c.file("etcd"),
		"--listen-client-urls", storage, "--advertise-client-urls", storage,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer)
	if err != nil {
		return err
	}
	err = c.run(ctx, apiServer, answers(c.server+"/readyz"), "--etcd-servers", storage,
		"--bind-address", "127.0.0.1", "--advertise-address", "127.0.0.1", "--secure-port", portOf(address), "--endpoint-reconciler-type", "none",
		"--tls-cert-file", c.file(serverCertFile), "--tls-private-key-file", c.file(serverKeyFile), "--cert-dir", c.dir,
		"--client-ca-file", c.file(caFile), "--authorization-mode", "RBAC",
		"--service-account-key-file", c.file(serverKeyFile), "--service-account-signing-key-file", c.file(serverKeyFile),
		"--service-account-issuer", c.server, "--disable-admission-plugins", "ServiceAccount",
		"--service-cluster-ip-range", "10.96.0.0/16",
		"--audit-policy-file", c.file(auditPolicyFile), "--audit-log-path", c.file(auditLogFile))
	if err != nil || !options.Controllers {
		return err
	}

	controllers, err := c.NewUser(controllerUser)
	if err != nil {
		return err
	}
	probes := FreeAddress()
	return c.run(ctx, ControllerManager, answers("https://"+probes+"/healthz"), "--kubeconfig", controllers.Kubeconfig,
		"--bind-address", "127.0.0.1", "--secure-port", portOf(probes),
		"--tls-cert-file", c.file(serverCertFile), "--tls-private-key-file", c.file(serverKeyFile),
		"--leader-elect=false", "--kube-api-qps", "200", "--kube-api-burst", "400",
		"--controllers", "garbagecollector,namespace,deployment,replicaset,job,serviceaccount,statefulset,daemonset,ttl-after-finished")
}

func (c *ControlPlane) run(ctx context.Context, program string, ready func(context.Context) error, args ...string) error {
	path, err := Find(program)
	if err != nil {
		return err
	}
	p := newProcess(c.dir, path, ready, args...)
	c.processes = append(c.processes, p)
	return p.Start(ctx)
}

// APIServer is for a test that has a control plane of its own, and restarts that.
func (c *ControlPlane) APIServer() *Process { return c.processes[1] }

// Etcd is for measuring.
func (c *ControlPlane) Etcd() *Process { return c.processes[0] }

func (c *ControlPlane) file(name string) string { return filepath.Join(c.dir, name) }

// NewUser returns a user whose requests can be told from those of others.
func (c *ControlPlane) NewUser(name string) (User, error) { return c.newUser(name, superusers) }

func (c *ControlPlane) newUser(name string, group pki.Role) (User, error) {
	cert, key, err := c.authority.IssueClient(pki.Subject{Role: group, Name: name})
	if err != nil {
		return User{}, err
	}
	const entry = "local"
	kubeconfig := clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{entry: {Server: c.server, CertificateAuthorityData: c.authority.CertificatePEM()}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {ClientCertificateData: cert, ClientKeyData: key}},
		Contexts:       map[string]*clientcmdapi.Context{entry: {Cluster: entry, AuthInfo: name}},
		CurrentContext: entry,
	}
	user := User{Name: name, Kubeconfig: c.file(name + ".kubeconfig")}
	if user.Config, err = clientcmd.NewDefaultClientConfig(kubeconfig, nil).ClientConfig(); err != nil {
		return User{}, err
	}
	user.Config.QPS, user.Config.WarningHandler = -1, rest.NoWarnings{}
	return user, clientcmd.WriteToFile(kubeconfig, user.Kubeconfig)
}

// Stop ends every process and removes the cluster's data.
func (c *ControlPlane) Stop() error {
	for _, p := range c.processes {
		p.Kill()
	}
	return os.RemoveAll(c.dir)
}
