package process

import (
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// LoadKubeconfig reads the given files and nothing else. client-go's usual loader falls
// back on the pod's own cluster when they are empty.
func LoadKubeconfig(files *clientcmd.ClientConfigLoadingRules) (*rest.Config, error) {
	config, err := files.Load()
	if err != nil {
		return nil, err
	}
	return clientcmd.NewNonInteractiveClientConfig(*config, "", &clientcmd.ConfigOverrides{}, files).ClientConfig()
}
