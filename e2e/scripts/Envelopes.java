import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.util.Properties;

/** Prints each message that Debezium would give Kafka, as a JSON array of its topic, key and value. The arguments are settings. */
public class Envelopes {
    public static void main(String[] arguments) {
        Properties settings = new Properties();
        settings.put("name", "comparison");
        settings.put("topic.prefix", "shop");
        settings.put("connector.class", "io.debezium.connector.postgresql.PostgresConnector");
        settings.put("offset.storage", "org.apache.kafka.connect.storage.MemoryOffsetBackingStore");
        settings.put("converter.schemas.enable", "false");
        settings.put("plugin.name", "pgoutput");
        settings.put("publication.autocreate.mode", "disabled");
        settings.put("skipped.operations", "none");
        settings.put("database.hostname", "127.0.0.1");
        settings.put("database.password", System.getenv("PGPASSWORD"));
        for (String argument : arguments) {
            String[] setting = argument.split("=", 2);
            settings.put(setting[0], setting[1]);
        }
        DebeziumEngine.create(Json.class).using(settings).notifying(record -> {
            System.out.printf("[\"%s\", %s, %s]%n", record.destination(), record.key(), record.value());
        }).build().run();
    }
}
