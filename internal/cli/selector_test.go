package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

func TestASelectorMeansWhatItDoesToKubectl(t *testing.T) {
	for _, text := range []string{"a=1", "a==1,b=2", "a!=1", "a=1,a=2", "a in (1,2),b notin (2)", "a,!b", " a = 1 "} {
		parsed, err := parseSelector(text)
		require.NoError(t, err, text)
		ours, err := metav1.LabelSelectorAsSelector(parsed)
		require.NoError(t, err, text)
		theirs, err := labels.Parse(text)
		require.NoError(t, err, text)
		for _, has := range []labels.Set{{}, {"a": "1"}, {"a": "2"}, {"b": "2"}, {"a": "1", "b": "2"}} {
			assert.Equal(t, theirs.Matches(has), ours.Matches(has), "%s of %s", text, has)
		}
	}
	for _, refused := range []string{"", " ", "a=", "a!=", "a in ()", "a>1", "a=b=c", "=a"} {
		_, err := parseSelector(refused)
		assert.Error(t, err, refused)
	}
}
