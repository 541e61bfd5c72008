import io.debezium.embedded.Connect;
import io.debezium.engine.DebeziumEngine;
import java.util.Properties;

/** For the benchmark: counts what Debezium streams before a row of the table in the first argument. */
public class Discard {
    static long changes = 0;

    public static void main(String[] arguments) {
        Properties settings = new Properties();
        settings.put("name", "benchmark");
        settings.put("topic.prefix", "benchmark");
        settings.put("connector.class", "io.debezium.connector.postgresql.PostgresConnector");
        settings.put("offset.storage", "org.apache.kafka.connect.storage.MemoryOffsetBackingStore");
        settings.put("plugin.name", "pgoutput");
        settings.put("publication.autocreate.mode", "disabled");
        settings.put("snapshot.mode", "no_data");
        settings.put("database.hostname", "127.0.0.1");
        settings.put("database.password", System.getenv("PGPASSWORD"));
        for (int at = 1; at < arguments.length; at++) {
            String[] setting = arguments[at].split("=", 2);
            settings.put(setting[0], setting[1]);
        }
        DebeziumEngine.create(Connect.class).using(settings).notifying((records, committer) -> {
            for (var record : records) {
                if (record.destination().endsWith("." + arguments[0])) {
                    System.out.println(changes + " changes before the mark");
                }
                changes++;
            }
            committer.markBatchFinished();
        }).build().run();
    }
}
