package sluice;

import static sluice.JsonTest.assertCarried;

import com.fasterxml.jackson.databind.annotation.JsonSerialize;
import org.junit.jupiter.api.Test;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.PropertyNamingStrategies;
import tools.jackson.databind.annotation.JsonNaming;
import tools.jackson.databind.json.JsonMapper;

class Jackson3Test {
  private static final JsonNode TREE = JsonMapper.shared().readTree("{\"order\": [7, \"Köln\"]}");

  @JsonNaming(PropertyNamingStrategies.SnakeCaseStrategy.class)
  record Named(int pageCount, JsonNode more) {}

  @JsonSerialize
  record OfJackson2(JsonNode more) {}

  @Test
  void itsTreesKeepTheirDataWhereverTheyAre() {
    assertCarried(TREE, JsonNode.class, "{'order': [7, 'Köln']}");
    assertCarried(new OfJackson2(TREE), OfJackson2.class, "{'more': {'order': [7, 'Köln']}}");
  }

  @Test
  void itsAnnotationsHold() {
    assertCarried(new Named(3, TREE), Named.class, "{'page_count': 3, 'more': {'order': [7, 'Köln']}}");
  }
}
