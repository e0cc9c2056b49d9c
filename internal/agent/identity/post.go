package identity

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/pki"
)

const postTimeout, maxAnswerBytes = time.Minute, 1 << 20

// refusal is the hub's considered answer, which asking again will not change.
type refusal string

func (r refusal) Error() string { return "the hub refuses: " + string(r) }

// post calls one of the hub's routes for agents, through the proxy that the environment names.
func post(ctx context.Context, api string, pins [][]byte, route string, body, answer any) error {
	data, err := json.Marshal(body)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, api+"/apis/"+v1alpha1.GroupVersion.String()+route, bytes.NewReader(data))
	if err != nil {
		return err
	}
	client := http.Client{
		Timeout:       postTimeout,
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: pki.PinnedTLS(pins), DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	decoder := json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes))
	if response.StatusCode < http.StatusMultipleChoices {
		return decoder.Decode(answer)
	}
	var status metav1.Status
	if decoder.Decode(&status) == nil && response.StatusCode < http.StatusInternalServerError {
		return refusal(status.Message)
	}
	return fmt.Errorf("the hub answers %s: %s", response.Status, status.Message)
}
