package web

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store/storetest"
)

func TestPagesShowThatASecretWasErased(t *testing.T) {
	t.Parallel()
	h := newHub(t)
	h.putSecrets("hunter2-first")
	then := h.head()
	h.putSecrets("hunter2-other")
	_, err := h.Erase(h.tb.Context(), storetest.Admin, v1alpha1.Erase{Namespace: "shop", Name: "keys"})
	require.NoError(t, err)

	assert.Contains(t, h.text(shopPath), "old values of Secret shop/keys were erased")
	for _, query := range []string{"?view=changes", fmt.Sprintf("?at=%d&object=Secret/shop/keys", then)} {
		assert.Regexp(t, `\bb: ERASED-BY-THE-HUB-`, h.text(shopPath+query))
	}
}
