package sluice;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.JsonDeserializer;
import com.fasterxml.jackson.databind.JsonSerializer;
import com.fasterxml.jackson.databind.SerializerProvider;
import com.fasterxml.jackson.databind.module.SimpleModule;
import java.io.IOException;
import java.lang.reflect.AnnotatedElement;
import java.util.Arrays;
import java.util.stream.Stream;
import tools.jackson.core.JacksonException;
import tools.jackson.core.JsonGenerator;
import tools.jackson.core.JsonParser;
import tools.jackson.core.StreamReadConstraints;
import tools.jackson.core.StreamWriteConstraints;
import tools.jackson.core.json.JsonFactory;
import tools.jackson.core.json.JsonWriteFeature;
import tools.jackson.databind.DeserializationContext;
import tools.jackson.databind.DeserializationFeature;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.SerializationContext;
import tools.jackson.databind.ValueDeserializer;
import tools.jackson.databind.ValueSerializer;
import tools.jackson.databind.cfg.DateTimeFeature;
import tools.jackson.databind.cfg.JsonNodeFeature;
import tools.jackson.databind.cfg.MapperConfig;
import tools.jackson.databind.introspect.Annotated;
import tools.jackson.databind.introspect.AnnotatedClass;
import tools.jackson.databind.introspect.JacksonAnnotationIntrospector;
import tools.jackson.databind.json.JsonMapper;

/**
 * An application's values by way of Jackson 3, with Jackson 2's defaults, so that what a job has kept still fits after
 * an upgrade. Each Jackson takes the other's tree for a bean and drops its data, so each hands those to the other.
 */
final class Jackson3 {
  private static final JsonMapper MAPPER =
      JsonMapper.builder(
              JsonFactory.builder()
                  .streamReadConstraints(
                      StreamReadConstraints.builder()
                          .maxNestingDepth(Json.DEEPEST)
                          .maxNumberLength(Integer.MAX_VALUE)
                          .maxNameLength(Integer.MAX_VALUE)
                          .maxStringLength(Integer.MAX_VALUE)
                          .build())
                  .streamWriteConstraints(StreamWriteConstraints.builder().maxNestingDepth(Json.DEEPEST).build())
                  .enable(JsonWriteFeature.ESCAPE_NON_ASCII)
                  .build())
          .configureForJackson2()
          .annotationIntrospector(new ToJackson2())
          .findAndAddModules()
          .enable(DeserializationFeature.USE_BIG_DECIMAL_FOR_FLOATS)
          .disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES, DeserializationFeature.ACCEPT_FLOAT_AS_INT)
          .disable(DateTimeFeature.WRITE_DATES_AS_TIMESTAMPS)
          .disable(JsonNodeFeature.STRIP_TRAILING_BIGDECIMAL_ZEROES)
          .build();

  private Jackson3() {}

  static String text(Object value) {
    try {
      return MAPPER.writeValueAsString(value);
    } catch (JacksonException e) {
      throw new IllegalArgumentException(e.getMessage(), e);
    }
  }

  static <T> T value(String text, Class<T> type) {
    try {
      return MAPPER.readValue(text, type);
    } catch (JacksonException e) {
      throw new IllegalArgumentException(e.getOriginalMessage(), e);
    }
  }

  static SimpleModule treesForJackson2() {
    var writer =
        new JsonSerializer<JsonNode>() {
          @Override
          public void serialize(JsonNode tree, com.fasterxml.jackson.core.JsonGenerator out, SerializerProvider provider)
              throws IOException {
            out.writeRawValue(text(tree));
          }
        };
    var reader =
        new JsonDeserializer<JsonNode>() {
          @Override
          public JsonNode deserialize(
              com.fasterxml.jackson.core.JsonParser in, com.fasterxml.jackson.databind.DeserializationContext context)
              throws IOException {
            return value(Json.text(context.readTree(in)), JsonNode.class);
          }
        };
    return new SimpleModule("sluice.Jackson3").addSerializer(JsonNode.class, writer).addDeserializer(JsonNode.class, reader);
  }

  /** Leaves to Jackson 2 its own trees, and the classes with annotations that only it knows, such as its JsonNaming. */
  private static final class ToJackson2 extends JacksonAnnotationIntrospector {
    private static final long serialVersionUID = 1;
    private static final String PACKAGE = "com.fasterxml.jackson.databind.";

    @Override
    public Object findSerializer(MapperConfig<?> config, Annotated annotated) {
      if (!isOfJackson2(annotated)) {
        return super.findSerializer(config, annotated);
      }
      return new ValueSerializer<Object>() {
        @Override
        public void serialize(Object value, JsonGenerator out, SerializationContext context) {
          try {
            out.writeRawValue(Json.MAPPER.writeValueAsString(value));
          } catch (JsonProcessingException e) {
            throw new IllegalArgumentException(e.getMessage(), e);
          }
        }
      };
    }

    @Override
    public Object findDeserializer(MapperConfig<?> config, Annotated annotated) {
      if (!isOfJackson2(annotated)) {
        return super.findDeserializer(config, annotated);
      }
      var type = Json.MAPPER.getTypeFactory().constructFromCanonical(annotated.getType().toCanonical());
      return new ValueDeserializer<Object>() {
        @Override
        public Object deserialize(JsonParser in, DeserializationContext context) {
          try {
            return Json.MAPPER.readValue(text(context.readTree(in)), type);
          } catch (JsonProcessingException e) {
            throw new IllegalArgumentException(e.getOriginalMessage(), e);
          }
        }
      };
    }

    private static boolean isOfJackson2(Annotated annotated) {
      return annotated instanceof AnnotatedClass
          && Stream.<Class<?>>iterate(annotated.getRawType(), type -> type != null, Class::getSuperclass)
              .anyMatch(type -> type.getName().startsWith(PACKAGE) || hasItsAnnotations(type));
    }

    private static boolean hasItsAnnotations(Class<?> type) {
      return Stream.<AnnotatedElement[]>of(new Class<?>[] {type}, type.getDeclaredFields(), type.getDeclaredMethods())
          .flatMap(Arrays::stream)
          .flatMap(element -> Arrays.stream(element.getDeclaredAnnotations()))
          .anyMatch(annotation -> annotation.annotationType().getName().startsWith(PACKAGE));
    }
  }
}
