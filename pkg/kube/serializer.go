package kube

import (
	"io"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/spokewire/spokewire/internal/quickjson"
)

// quickSerializers are the dynamic client's, but for single unstructured objects in JSON, which those read twice over.
type quickSerializers struct {
	runtime.NegotiatedSerializer
	types []runtime.SerializerInfo
}

func quicken(stock runtime.NegotiatedSerializer) quickSerializers {
	types := slices.Clone(stock.SupportedMediaTypes())
	for i, info := range types {
		if info.MediaType == runtime.ContentTypeJSON {
			types[i].Serializer = quickSerializer{info.Serializer}
		}
	}
	return quickSerializers{stock, types}
}

func (s quickSerializers) SupportedMediaTypes() []runtime.SerializerInfo { return s.types }

type quickSerializer struct{ runtime.Serializer }

func (s quickSerializer) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (_ runtime.Object, _ *schema.GroupVersionKind, err error) {
	object, isUnstructured := into.(*unstructured.Unstructured)
	if !isUnstructured {
		return s.Serializer.Decode(data, defaults, into)
	}
	if object.Object, err = quickjson.UnmarshalObject(data); err == nil && object.GetKind() == "" {
		err = runtime.NewMissingKindErr("the server's answer")
	}
	return object, new(object.GroupVersionKind()), err
}

func (s quickSerializer) Encode(value runtime.Object, to io.Writer) error {
	object, isUnstructured := value.(*unstructured.Unstructured)
	if !isUnstructured {
		return s.Serializer.Encode(value, to)
	}
	data, err := quickjson.MarshalObject(object.Object)
	if err == nil {
		_, err = to.Write(data)
	}
	return err
}
